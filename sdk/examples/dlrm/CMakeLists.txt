cmake_minimum_required(VERSION 3.22)
project(dlrm LANGUAGES CXX)

find_package(plugbench REQUIRED)
plugbench_add_plugin(dlrm dlrm.cpp)
