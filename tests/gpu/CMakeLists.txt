if(NOT PLUGBENCH_HAS_CUDA)
  return()
endif()
plugbench_add_folders()
