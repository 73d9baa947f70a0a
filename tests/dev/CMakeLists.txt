find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(WARNING "Leaving out the tests of ./dev, which need Python 3.11")
  return()
endif()

# Each `def test_...` is a CTest test.
file(GLOB files CONFIGURE_DEPENDS *_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file IN LISTS files)
  cmake_path(GET file STEM module)
  file(STRINGS ${file} definitions REGEX "^    def test_")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "test_([a-z0-9_]+)" method "${definition}")
    string(REPLACE "_" " " sentence "${CMAKE_MATCH_1}")
    add_test(NAME "dev: ${sentence}"
      COMMAND Python3::Interpreter -B -m unittest -k "*.${method}" ${module}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties("dev: ${sentence}" PROPERTIES
      TIMEOUT 600 SKIP_REGULAR_EXPRESSION "SKIPPED:" FAIL_REGULAR_EXPRESSION "Ran 0 tests")
  endforeach()
endforeach()
