plugbench_add_test(plans attention_test.cpp plans_test.cpp
  LIBRARIES cuda_device cuda_library_doubles)
