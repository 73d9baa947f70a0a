add_library(free_memory STATIC free_memory.cpp)
target_include_directories(free_memory PUBLIC ${PROJECT_SOURCE_DIR})
