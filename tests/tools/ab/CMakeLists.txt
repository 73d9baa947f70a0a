plugbench_add_test(ab ab_test.cpp rounds_test.cpp
  LIBRARIES tools_ab test_program PLUGINS cpu fcn reference sgd synthetic test_plugins)
