# Link this after the code that calls the libraries. Its definitions are hidden, so they take that
# code's calls and none of cuDNN's own.
add_library(cuda_library_doubles STATIC
  cublas_double.cpp cudnn_double.cpp cudnn_execute.cpp cudnn_operations.cpp cudnn_replay.cpp)
target_link_libraries(cuda_library_doubles PUBLIC
  cuda_emulator gpu_recording plugbench::sdk CUDA::cudnn ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_library_doubles PRIVATE
  PLUGBENCH_H100_JSON="${CMAKE_CURRENT_SOURCE_DIR}/h100.json"
  PLUGBENCH_DRIVER_DOUBLE="$<TARGET_FILE:driver_double>")
set_source_files_properties(cublas_double.cpp cudnn_execute.cpp cudnn_operations.cpp
  PROPERTIES COMPILE_OPTIONS -O2)

add_library(driver_double MODULE driver_double.cpp)
set_target_properties(driver_double PROPERTIES CXX_VISIBILITY_PRESET default)
set(refused_calls
  cuCtxGetCurrent cuCtxGetDevice cuCtxGetLimit cuCtxPopCurrent cuCtxPushCurrent cuDeviceGet
  cuDeviceGetAttribute cuDeviceGetCount cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset
  cuDevicePrimaryCtxRetain cuDriverGetVersion cuFuncGetAttribute cuFuncSetAttribute cuGetErrorName
  cuGetErrorString cuInit cuKernelGetAttribute cuKernelSetAttribute cuLaunchCooperativeKernel
  cuLaunchKernel cuLaunchKernelEx cuLibraryLoadFromFile cuLinkAddData cuLinkAddData_v2
  cuLinkAddFile_v2 cuLinkComplete cuLinkCreate cuLinkCreate_v2 cuLinkDestroy cuMemcpyDtoH_v2
  cuModuleGetFunction cuModuleGetGlobal_v2 cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary
  cuModuleUnload cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxPotentialClusterSize
  cuStreamGetCtx cuStreamSynchronize cuTensorMapEncodeTiled)
list(TRANSFORM refused_calls REPLACE ".+" "LINKER:--defsym=\\0=refuse_as_a_stub")
target_link_options(driver_double PRIVATE LINKER:-soname,libcuda.so.1 ${refused_calls})
add_dependencies(cuda_library_doubles driver_double)

plugbench_add_test(libraries faults_test.cpp forms_test.cpp
  LIBRARIES test_backends emulated_cuda_device PLUGINS emulated_plugins)
