set(bundled adam c3d conv1d counter cuda_backend fcn fused_mlp image onnx reference resnet50
  sgd synthetic transformers vgg16 plugbench cuda-finder gpu_test gpu_mlp_test rounding
  real_recording_cuda real_record_device)
find_program(PATCHELF patchelf)
if(NOT PATCHELF OR NOT TARGET fused_mlp OR NOT TARGET image OR NOT TARGET onnx)
  message(WARNING "Leaving out the first run on a GPU, which needs patchelf and the plugins "
    "fused_mlp, image and onnx")
  return()
endif()

list(TRANSFORM bundled REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE files)
add_custom_command(OUTPUT bundle.tar.gz
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/bundle
    ${files} ${onnx_models}
  DEPENDS pack ${bundled} gpu_onnx_models ../onnx_models.py VERBATIM)
add_custom_target(gpu_bundle ALL DEPENDS bundle.tar.gz)

plugbench_add_python_tests(first_run)
set(longest "first_run: correctness is rehearsed and every workload is ok and verified")
if(TEST ${longest})
  set_tests_properties(${longest} PROPERTIES TIMEOUT 1800 PROCESSORS 2)
endif()
