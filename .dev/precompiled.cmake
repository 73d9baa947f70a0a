# Precompiled headers, and the templates that are instantiated once beside them.

# Parsing these takes half the time of a small file. A target of many files precompiles them, and
# each source still includes what it needs. Ours stay out, so that checkouts share a compiler cache.
set(PLUGBENCH_STANDARD_HEADERS algorithm array charconv chrono cmath condition_variable deque
  filesystem format fstream functional map memory mutex numeric optional random ranges set span
  string thread variant vector)
list(TRANSFORM PLUGBENCH_STANDARD_HEADERS REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")

# Clang can compile each function that a header defines or instantiates once, into the header's
# library. That is for the sanitized build alone, since it makes every plugin larger.
if(PLUGBENCH_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(PLUGBENCH_HEADERS_HOLD_CODE ON)
endif()

# plugbench_add_precompiled_header(TARGET [HEADERS...])
#
# Precompiles the standard headers and these, for the targets that are compiled with the same flags.
function(plugbench_add_precompiled_header target)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(${target} STATIC ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  list(TRANSFORM ARGN REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${PLUGBENCH_STANDARD_HEADERS} ${ARGN})
  if(PLUGBENCH_HEADERS_HOLD_CODE)
    target_compile_options(${target} PRIVATE -fpch-codegen "SHELL:-Xclang -building-pch-with-obj")
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/.dev/instantiations.hpp)
  endif()
endfunction()

function(plugbench_use_precompiled_header target header)
  target_precompile_headers(${target} REUSE_FROM ${header})
  target_link_libraries(${target} PRIVATE ${header})
endfunction()
