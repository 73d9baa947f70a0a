plugbench_add_test(exchange dashboards_test.cpp npy_test.cpp tcnn_results_test.cpp
  LIBRARIES test_program PLUGINS fcn reference sgd synthetic)

if(TARGET fused_mlp AND TARGET image)
  target_sources(exchange_test PRIVATE tcnn_config_test.cpp)
  add_dependencies(exchange_test adam cpu fused_mlp image)
endif()

if(TARGET cpu AND TARGET mnist)
  target_sources(exchange_test PRIVATE dlbench_test.cpp)
  add_dependencies(exchange_test cpu mnist)
endif()
