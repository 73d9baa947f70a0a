add_library(nvml_double SHARED nvml_double.cpp)
target_include_directories(nvml_double PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/double)

plugbench_add_test(nvml header_test.cpp monitor_test.cpp
  ${PROJECT_SOURCE_DIR}/plugins/backends/cuda/monitor.cpp
  LIBRARIES core_worker test_program ${CMAKE_DL_LIBS} PLUGINS nvml_double emulated_plugins fcn)
target_include_directories(nvml_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(nvml_test PRIVATE NVML_DOUBLE_FOLDER="$<TARGET_FILE_DIR:nvml_double>")
