# The SDK needs a compiler and nothing else, so this folder also works as a project of its own.
cmake_minimum_required(VERSION 3.25)
project(plugbench_sdk LANGUAGES CXX)

add_library(plugbench_sdk INTERFACE)
add_library(plugbench::sdk ALIAS plugbench_sdk)
target_include_directories(plugbench_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_features(plugbench_sdk INTERFACE cxx_std_17)

include(cmake/add_plugin.cmake)
