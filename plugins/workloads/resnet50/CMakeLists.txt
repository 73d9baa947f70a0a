plugbench_add_plugin(resnet50 resnet50.cpp)
