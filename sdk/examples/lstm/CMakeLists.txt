cmake_minimum_required(VERSION 3.22)
project(lstm LANGUAGES CXX)

find_package(plugbench REQUIRED)
plugbench_add_plugin(lstm lstm.cpp)
