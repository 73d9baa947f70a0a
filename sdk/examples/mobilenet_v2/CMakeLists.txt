cmake_minimum_required(VERSION 3.22)
project(mobilenet_v2 LANGUAGES CXX)

find_package(plugbench REQUIRED)
plugbench_add_plugin(mobilenet_v2 mobilenet_v2.cpp)
