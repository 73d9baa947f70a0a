# Link this after the code that calls the libraries. Its definitions are hidden, so they take that
# code's calls and none of cuDNN's own.
add_library(cuda_library_doubles STATIC
  cublas_double.cpp cudnn_double.cpp cudnn_execute.cpp cudnn_replay.cpp)
target_link_libraries(cuda_library_doubles PUBLIC
  cuda_emulator gpu_recording plugbench::sdk CUDA::cudnn ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_library_doubles PRIVATE
  PLUGBENCH_H100_JSON="${CMAKE_CURRENT_SOURCE_DIR}/h100.json")
set_source_files_properties(cublas_double.cpp cudnn_execute.cpp PROPERTIES COMPILE_OPTIONS -O2)

plugbench_add_test(libraries faults_test.cpp forms_test.cpp
  LIBRARIES test_backends emulated_cuda_device PLUGINS emulated_plugins)
