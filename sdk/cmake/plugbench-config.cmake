# find_package(plugbench) gives plugbench::sdk, plugbench_add_plugin() and plugbench_enable_cuda().
if(CMAKE_VERSION VERSION_LESS 3.22)
  set(plugbench_FOUND FALSE)
  set(plugbench_NOT_FOUND_MESSAGE "plugbench needs CMake 3.22 or later; this is ${CMAKE_VERSION}")
  return()
endif()

cmake_policy(VERSION 3.22...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/add_plugin.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/enable_cuda.cmake")
if(NOT TARGET plugbench::sdk)
  get_filename_component(plugbench_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(plugbench::sdk INTERFACE IMPORTED)
  set_target_properties(plugbench::sdk PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${plugbench_PREFIX}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()
