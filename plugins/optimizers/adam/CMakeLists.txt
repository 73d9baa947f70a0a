plugbench_add_plugin(adam PORTABLE adam.cpp)
