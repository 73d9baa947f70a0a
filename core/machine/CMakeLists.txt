add_library(core_machine STATIC cgroup.cpp core_share.cpp disturbance.cpp machine.cpp system_file.cpp)
target_link_libraries(core_machine PUBLIC core_process plugbench::sdk)
