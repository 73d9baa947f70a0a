plugbench_add_plugin(counter counter.cpp)
