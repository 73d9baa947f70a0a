if(NOT TARGET plugbench-download)
  return()
endif()

set(folder ${CMAKE_CURRENT_BINARY_DIR}/plugin)
plugbench_add_plugin(test_plugin_downloadable downloadable.cpp)
set_target_properties(test_plugin_downloadable PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

find_package(Threads REQUIRED)
plugbench_add_test(fetch fetch_test.cpp hub_test.cpp
  LIBRARIES test_program Threads::Threads PLUGINS synthetic test_plugin_downloadable)
target_compile_definitions(fetch_test PRIVATE DOWNLOADABLE_DIR="${folder}")
if(TARGET mnist)
  target_compile_definitions(fetch_test PRIVATE HAS_MNIST)
  add_dependencies(fetch_test fcn mnist reference sgd)
endif()
