# The SDK needs a compiler and nothing else, so this folder also works as a project of its own.
cmake_minimum_required(VERSION 3.22...3.25)
include(cmake/version.cmake)
project(plugbench_sdk VERSION ${PLUGBENCH_VERSION} LANGUAGES NONE)

add_library(plugbench_sdk INTERFACE)
add_library(plugbench::sdk ALIAS plugbench_sdk)
target_include_directories(plugbench_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_features(plugbench_sdk INTERFACE cxx_std_17)

include(cmake/add_plugin.cmake)
include(cmake/enable_cuda.cmake)
if(PROJECT_IS_TOP_LEVEL OR plugbench_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()
