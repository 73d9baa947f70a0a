cmake_minimum_required(VERSION 3.22)
project(unet LANGUAGES CXX)

find_package(plugbench REQUIRED)
plugbench_add_plugin(unet unet.cpp)
