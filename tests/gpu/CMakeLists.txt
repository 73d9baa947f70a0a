if(NOT PLUGBENCH_HAS_CUDA)
  return()
endif()

# The doubles of the tests in these folders replay this file, which tests/gpu/first-run makes.
file(GLOB PLUGBENCH_RECORDING CONFIGURE_DEPENDS recording.txt.gz)

# Made here, since the machine of the first run may lack ONNX's Python package.
if(TARGET onnx)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  set(onnx_models models/cnn.onnx models/transformer.onnx)
  list(TRANSFORM onnx_models PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  add_custom_command(OUTPUT ${onnx_models} DEPENDS onnx_models.py VERBATIM
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/onnx_models.py models)
  add_custom_target(gpu_onnx_models ALL DEPENDS ${onnx_models})
endif()

plugbench_add_folders()
