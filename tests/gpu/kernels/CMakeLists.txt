# The back end as it is built for the emulator, with faults planted in it.
plugbench_add_plugin(planted_cuda planted.cpp)
target_link_libraries(planted_cuda PRIVATE backend_entry emulated_cuda_device)

plugbench_add_test(gpu_kernels counts_test.cpp divisor_test.cpp merged_steps_test.cpp
  paths_test.cpp transformers_test.cpp
  LIBRARIES test_backends cuda_emulator
  PLUGINS c3d emulated_cuda emulated_adam emulated_sgd fcn planted_cuda resnet50 vgg16)
target_compile_definitions(gpu_kernels_test PRIVATE PLANTED_CUDA="$<TARGET_FILE:planted_cuda>")
