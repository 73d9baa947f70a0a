plugbench_add_test(compare command_test.cpp simulation_test.cpp verdict_test.cpp
  LIBRARIES core_compare test_program PLUGINS reference sgd synthetic test_plugin_sleepy)
