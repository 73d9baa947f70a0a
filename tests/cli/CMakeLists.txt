plugbench_add_test(cli
  commands_test.cpp failures_test.cpp measures_test.cpp plugins_test.cpp resume_test.cpp
  time_left_test.cpp training_test.cpp
  LIBRARIES cli test_program
  PLUGINS adam c3d conv1d counter cpu fcn fused_mlp image image_folder mnist reference resnet50
    sgd synthetic test_plugins transformers vgg16)
