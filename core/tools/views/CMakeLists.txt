# The views of results: the terminal's tables, HTML, CSV and Markdown.
# Made while configuring, so that the linter finds it in a tree that was never built.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
file(READ report.css css)
file(CONFIGURE OUTPUT style_sheet.hpp @ONLY
  CONTENT "#pragma once\ninline constexpr const char* style_sheet = R\"css(@css@)css\";\n")

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
plugbench_add_part(USES tools/read_results LIBRARIES OpenSSL::Crypto)
target_include_directories(tools_views PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
