if(NOT TARGET tools_health OR NOT TARGET cpu)
  return()
endif()

plugbench_add_plugin(flaky flaky.cpp)
set_target_properties(flaky PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/flaky)

plugbench_add_test(soak soak_test.cpp LIBRARIES test_program base_formats
  PLUGINS adam conv1d counter cpu fcn flaky fused_mlp image resnet50 sgd synthetic transformers)
plugbench_add_test(health health_test.cpp memory_test.cpp LIBRARIES test_program base_formats host_device
  PLUGINS adam cpu fcn flaky sgd synthetic transformers)
if(TARGET mpi)
  plugbench_add_python_tests(health)
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT TARGET nvml_double OR NOT TARGET mpi OR NOT EXISTS "${NCCL_INCLUDE_DIR}")
  return()
endif()
plugbench_add_test(health_gpu gpu_test.cpp LIBRARIES test_program base_formats
  PLUGINS emulated_plugins fcn mpi nccl_double nvml_double transformers)
target_compile_definitions(health_gpu_test PRIVATE
  DOUBLE_FOLDERS="$<TARGET_FILE_DIR:nccl_double>:$<TARGET_FILE_DIR:nvml_double>")
