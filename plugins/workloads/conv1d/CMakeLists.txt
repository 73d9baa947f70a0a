plugbench_add_plugin(conv1d conv1d.cpp PORTABLE tag_check.cpp)
