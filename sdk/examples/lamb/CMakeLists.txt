cmake_minimum_required(VERSION 3.22)
project(lamb LANGUAGES CXX)

find_package(plugbench REQUIRED)

# Where there is an nvcc, the plugin also gets its kernels for the GPU.
plugbench_enable_cuda()
plugbench_add_plugin(lamb PORTABLE lamb.cpp)
