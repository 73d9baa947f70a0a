plugbench_add_test(formats safetensors_reader_test.cpp safetensors_writer_test.cpp
  LIBRARIES safetensors)
