add_library(host_device STATIC free_memory.cpp host_device.cpp)
target_link_libraries(host_device PUBLIC engine)
