plugbench_add_plugin(sgd PORTABLE sgd.cpp)
