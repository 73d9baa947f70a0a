plugbench_add_test(experiment
  case_json_test.cpp
  configs_test.cpp
  fixture.cpp
  key_table_test.cpp
  lookalike_test.cpp
  path_test.cpp
  pins_test.cpp
  property_test.cpp
  resolve_test.cpp
  sweep_test.cpp
  value_test.cpp
  yaml_test.cpp
  LIBRARIES host_experiment tools_load_experiment)

plugbench_add_plugin(test_plugin_talkative talkative.cpp)
set_target_properties(test_plugin_talkative PROPERTIES
  OUTPUT_NAME talkative LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/talkative)
plugbench_add_python_tests(redaction)
