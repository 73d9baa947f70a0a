cmake_minimum_required(VERSION 3.22)
project(torch_resnet18 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

find_package(plugbench REQUIRED)
# Set Torch_ROOT to what Python prints for torch.utils.cmake_prefix_path, or to a libtorch folder.
find_package(Torch REQUIRED)

plugbench_add_plugin(torch_resnet18 model.cpp)
target_link_libraries(torch_resnet18 PRIVATE torch)
