plugbench_add_test(find_batch command_test.cpp search_test.cpp
  LIBRARIES tools_find_batch test_program PLUGINS fcn reference sgd synthetic test_plugin_costly)
