# The HTML, CSV and Markdown views of stored results.
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# Made while configuring, so that the linter finds it in a tree that was never built.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
file(READ report.css css)
file(CONFIGURE OUTPUT style_sheet.hpp @ONLY
  CONTENT "#pragma once\ninline constexpr const char* style_sheet = R\"css(@css@)css\";\n")

add_library(core_views STATIC chart.cpp digest.cpp figures.cpp page.cpp pictures.cpp tables.cpp)
target_include_directories(core_views PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(core_views PUBLIC core_report PRIVATE core_process OpenSSL::Crypto)

# This code runs once for each run, and compiles faster at this level.
target_compile_options(core_views PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
