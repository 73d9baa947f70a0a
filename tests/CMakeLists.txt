find_package(doctest REQUIRED)

add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest plugbench::sdk)
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_main PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  PLUGBENCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  PLUGBENCH_BINARY_DIR="${PROJECT_BINARY_DIR}")

# Tests spend their time in the code under test, and compile far faster unoptimised.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# plugbench_add_test(NAME SOURCES... [LIBRARIES ...] [PLUGINS ...])
#
# Builds NAME_test, each of whose cases is a CTest test. PLUGINS are the targets that it runs.
include(${doctest_DIR}/doctest.cmake)
function(plugbench_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;PLUGINS")
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE test_main ${arg_LIBRARIES})
  if(arg_PLUGINS)
    add_dependencies(${name}_test ${arg_PLUGINS})
  endif()
  # Tests run side by side, and threads that spin would starve one another.
  doctest_discover_tests(${name}_test TEST_PREFIX "${name}: "
    PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "SKIPPED:" ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

plugbench_add_folders()
