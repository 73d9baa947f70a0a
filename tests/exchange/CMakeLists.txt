plugbench_add_test(exchange npy_test.cpp tcnn_results_test.cpp
  LIBRARIES test_program PLUGINS fcn reference sgd synthetic)

if(TARGET fused_mlp AND TARGET image)
  target_sources(exchange_test PRIVATE tcnn_config_test.cpp)
  add_dependencies(exchange_test adam cpu fused_mlp image)
endif()
