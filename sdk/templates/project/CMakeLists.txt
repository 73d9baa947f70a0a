cmake_minimum_required(VERSION 3.22)
project(@NAME@ LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# The hint is the plugbench that wrote this project. Elsewhere, the one on the PATH is found, and
# -DCMAKE_PREFIX_PATH=PREFIX outranks both.
find_package(plugbench @VERSION@ REQUIRED HINTS "@PREFIX@")

# Where there is an nvcc, it compiles the PORTABLE sources, for GPUs as well as for the CPU.
plugbench_enable_cuda()
plugbench_add_plugin(@NAME@ PORTABLE @NAME@.cpp)
