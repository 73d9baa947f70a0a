if(TARGET onnx AND TARGET cpu)
  plugbench_add_python_tests(onnx)
endif()
