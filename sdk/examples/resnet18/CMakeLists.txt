cmake_minimum_required(VERSION 3.22)
project(resnet18 LANGUAGES CXX)

find_package(plugbench REQUIRED)
plugbench_add_plugin(resnet18 resnet18.cpp)
