plugbench_add_plugin(c3d c3d.cpp)
