plugbench_add_plugin(vgg16 vgg16.cpp)
