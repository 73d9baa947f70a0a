plugbench_add_test(compare
  command_test.cpp quality_test.cpp rounds_test.cpp simulation_test.cpp verdict_test.cpp
  welch_test.cpp LIBRARIES tools_compare test_program PLUGINS reference sgd synthetic test_plugin_sleepy)
