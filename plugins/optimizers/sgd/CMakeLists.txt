plugbench_add_plugin(sgd PORTABLE sgd.cpp)
plugbench_optimize_under_sanitizers(sgd.cpp)
