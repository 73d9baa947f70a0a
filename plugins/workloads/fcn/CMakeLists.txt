plugbench_add_plugin(fcn fcn.cpp)
