cmake_minimum_required(VERSION 3.22)
project(rms_norm LANGUAGES CXX)

find_package(plugbench REQUIRED)

# Where there is an nvcc, the plugin also gets its kernels for the GPU.
plugbench_enable_cuda()
plugbench_add_plugin(rms_norm rms_norm.cpp cpu.cpp)
if(CMAKE_CUDA_COMPILER_LOADED)
  target_sources(rms_norm PRIVATE cuda.cu)
  target_compile_definitions(rms_norm PRIVATE RMS_NORM_HAS_CUDA)
endif()
