find_package(doctest REQUIRED)

add_compile_definitions(DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  # There doctest names its cases by their lines, which clash among the files of one unit.
  target_compile_options(doctest::doctest INTERFACE
    -DDOCTEST_COUNTER=__COUNTER__ -Wno-c2y-extensions)
endif()
add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest plugbench::sdk)
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(test_main PUBLIC
  PLUGBENCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  PLUGBENCH_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_compile_options(test_main PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

# Tests spend their time in the code under test, and compile far faster unoptimised. The other flags
# are those that some targets need, so that the precompiled headers suit them all.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-fPIC;-pthread;-fno-math-errno>")
add_link_options(-pthread)
find_package(nlohmann_json 3.11 REQUIRED)
plugbench_add_precompiled_header(precompiled_plain)
plugbench_add_precompiled_header(precompiled_doctest doctest/doctest.h nlohmann/json.hpp)
target_link_libraries(precompiled_doctest PRIVATE doctest::doctest nlohmann_json::nlohmann_json)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# Every test that may skip runs through this, with the property SKIP_RETURN_CODE 77.
set(PLUGBENCH_RUN_TEST ${CMAKE_CURRENT_SOURCE_DIR}/run-test)

# plugbench_add_test(NAME SOURCES... [LIBRARIES ...] [PLUGINS ...])
#
# Builds NAME_test, each of whose cases is a CTest test. PLUGINS are the targets that it runs.
include(${doctest_DIR}/doctest.cmake)
function(plugbench_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;PLUGINS")
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE test_main ${arg_LIBRARIES})
  plugbench_compile_together(${name}_test)
  if(arg_PLUGINS)
    add_dependencies(${name}_test ${arg_PLUGINS})
  endif()
  # The one way to give doctest's tests a launcher.
  set_target_properties(${name}_test PROPERTIES CROSSCOMPILING_EMULATOR ${PLUGBENCH_RUN_TEST})
  # Tests run side by side, and threads that spin would starve one another.
  doctest_discover_tests(${name}_test TEST_PREFIX "${name}: "
    PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT OMP_WAIT_POLICY=passive
      ENVIRONMENT_MODIFICATION PLUGBENCH_RECORDING=set:${PLUGBENCH_RECORDING})
endfunction()

# plugbench_add_python_tests(NAME)
#
# Makes a CTest test of each `def test_...` in this folder's *_test.py files.
function(plugbench_add_python_tests name)
  find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
  if(NOT Python3_FOUND)
    message(WARNING "Leaving out the ${name} tests, which need Python 3.11")
    return()
  endif()
  file(GLOB files CONFIGURE_DEPENDS *_test.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    cmake_path(GET file STEM module)
    file(STRINGS ${file} definitions REGEX "^    def test_")
    foreach(definition IN LISTS definitions)
      string(REGEX MATCH "test_([a-z0-9_]+)" method "${definition}")
      string(REPLACE "_" " " sentence "${CMAKE_MATCH_1}")
      add_test(NAME "${name}: ${sentence}"
        COMMAND ${PLUGBENCH_RUN_TEST} ${Python3_EXECUTABLE} -B -m unittest -k "*.${method}" ${module}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
      set_tests_properties("${name}: ${sentence}" PROPERTIES
        TIMEOUT 600 SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Ran 0 tests"
        ENVIRONMENT "PLUGBENCH=${PROJECT_BINARY_DIR}/bin/plugbench;OMP_WAIT_POLICY=passive")
    endforeach()
  endforeach()
endfunction()

plugbench_add_folders()

# Gives a precompiled header to each C++ source below this folder that is compiled as it was.
function(plugbench_share_precompiled_header folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(standard ${target} CXX_STANDARD)
    get_target_property(options ${target} COMPILE_OPTIONS)
    get_target_property(sources ${target} SOURCES)
    get_target_property(own_headers ${target} PRECOMPILE_HEADERS)
    if(type MATCHES "UTILITY|INTERFACE" OR own_headers OR NOT standard EQUAL CMAKE_CXX_STANDARD
        OR options MATCHES "(^|[:;])-O[1-3]|sanitize=thread" OR sources MATCHES "\\.c(;|$)")
      continue()
    endif()
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(test_main IN_LIST libraries)
      plugbench_use_precompiled_header(${target} precompiled_doctest)
    else()
      plugbench_use_precompiled_header(${target} precompiled_plain)
    endif()
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
      get_source_file_property(options ${source} DIRECTORY ${folder} COMPILE_OPTIONS)
      if(options)
        set_source_files_properties(${source} DIRECTORY ${folder}
          PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    plugbench_share_precompiled_header(${child})
  endforeach()
endfunction()

get_directory_property(folders SUBDIRECTORIES)
# In this build the plugins have the flags of the tests.
if(PLUGBENCH_SANITIZE AND CMAKE_BUILD_TYPE STREQUAL Debug)
  list(APPEND folders ${PROJECT_SOURCE_DIR}/plugins)
endif()
foreach(folder IN LISTS folders)
  plugbench_share_precompiled_header(${folder})
endforeach()
