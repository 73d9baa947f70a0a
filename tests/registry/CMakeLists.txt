plugbench_add_test(registry registry_test.cpp LIBRARIES core_registry)
plugbench_add_test(trust trust_test.cpp
  LIBRARIES core_library core_registry core_worker test_program
  PLUGINS fcn reference sgd synthetic test_plugins)
