set(folder ${CMAKE_CURRENT_BINARY_DIR}/plugin)
plugbench_add_plugin(test_plugin_taking taking.cpp)
set_target_properties(test_plugin_taking PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

plugbench_add_test(model_path model_path_test.cpp
  LIBRARIES test_program PLUGINS reference sgd synthetic test_plugin_taking)
target_compile_definitions(model_path_test PRIVATE TAKING_DIR="${folder}")
