plugbench_add_plugin(synthetic PORTABLE synthetic.cpp)
