cmake_minimum_required(VERSION 3.22)
project(spirals LANGUAGES C)

find_package(plugbench REQUIRED)
plugbench_add_plugin(spirals spirals.c)
set_target_properties(spirals PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(spirals PRIVATE m)
