# The real sources, built by the C++ compiler against the doubles. Nothing here is installed.
get_property(sources GLOBAL PROPERTY PLUGBENCH_CUDA_SOURCES)
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

add_custom_target(emulated_plugins)
function(add_emulated_plugin name)
  plugbench_add_plugin(emulated_${name} ${ARGN})
  target_link_libraries(emulated_${name} PRIVATE cuda_kernel_harness)
  # These files are linted as the product builds them.
  set_target_properties(emulated_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)
  add_dependencies(emulated_plugins emulated_${name})
endfunction()

# A target of their own, because clang-tidy can read kernels only as they are compiled here.
add_library(emulated_kernels OBJECT ${kernels} remembered_engines.cpp)
target_link_libraries(emulated_kernels PRIVATE cuda_kernel_harness engine cuda_library_doubles)
target_compile_options(emulated_kernels PRIVATE -O1)
set_target_properties(emulated_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set(entry ${PROJECT_SOURCE_DIR}/plugins/backends/cuda/plugin.cpp)
list(REMOVE_ITEM sources ${kernels} ${entry})
add_library(emulated_cuda_device STATIC ${sources} $<TARGET_OBJECTS:emulated_kernels>)
target_link_libraries(emulated_cuda_device PUBLIC cuda_kernel_harness engine cuda_library_doubles)
plugbench_compile_together(emulated_cuda_device)
set_target_properties(emulated_cuda_device PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_emulated_plugin(cuda ${entry})
target_link_libraries(emulated_cuda PRIVATE backend_entry emulated_cuda_device)
set(cudnn ${PROJECT_SOURCE_DIR}/plugins/backends/cuda/cudnn)
set_source_files_properties(${cudnn}/engines.cpp
  PROPERTIES COMPILE_DEFINITIONS likely_engines=ask_for_likely_engines)
set_source_files_properties(${cudnn}/descriptor.cpp PROPERTIES COMPILE_OPTIONS -O1)
add_emulated_plugin(sgd ${PROJECT_SOURCE_DIR}/plugins/optimizers/sgd/sgd.cpp)
add_emulated_plugin(adam ${PROJECT_SOURCE_DIR}/plugins/optimizers/adam/adam.cpp)
add_emulated_plugin(synthetic ${PROJECT_SOURCE_DIR}/plugins/datasets/synthetic/synthetic.cpp)
if(TARGET image)
  set(image ${PROJECT_SOURCE_DIR}/plugins/datasets/image)
  add_emulated_plugin(image ${image}/image.cpp ${image}/scene.cpp)
  target_link_libraries(emulated_image PRIVATE picture)
  set_source_files_properties(${image}/scene.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()
# A rehearsal of the first run updates tens of millions of weights.
target_compile_options(emulated_sgd PRIVATE -O1)
target_compile_options(emulated_adam PRIVATE -O1)
set(conv1d ${PROJECT_SOURCE_DIR}/plugins/workloads/conv1d)
add_emulated_plugin(conv1d ${conv1d}/conv1d.cpp ${conv1d}/tag_check.cpp)

foreach(name IN ITEMS unit_step unit_step_without_barrier)
  plugbench_add_plugin(${name} unit_step.cpp)
  target_link_libraries(${name} PRIVATE cuda_kernel_harness)
endforeach()

# A planted fault: the SDK's own header, less its first barrier, which is in block_sum.
set(header ${PROJECT_SOURCE_DIR}/sdk/include/plugbench/cuda.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(REGEX REPLACE "__syncthreads\\(\\);(.*)" "\\1" text "${text}")
file(CONFIGURE OUTPUT planted/plugbench/cuda.hpp CONTENT "@text@" @ONLY)
target_include_directories(unit_step_without_barrier PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/planted)
set_target_properties(unit_step_without_barrier PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

plugbench_add_test(emulated agreement_test.cpp inventory_test.cpp large_test.cpp ring_test.cpp
  step_test.cpp timing_test.cpp
  LIBRARIES test_backends host_data_loader emulated_cuda_device
  PLUGINS emulated_plugins unit_step unit_step_without_barrier)

plugbench_add_plugin(careless careless.cpp)
target_compile_definitions(careless PRIVATE EMULATED_CUDA_FILE="$<TARGET_FILE:emulated_cuda>")
target_link_libraries(careless PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(careless PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/careless)
plugbench_add_test(rotating_buffer rotating_buffer_test.cpp
  LIBRARIES test_program cuda_emulator PLUGINS careless counter emulated_conv1d emulated_cuda sgd)
target_compile_definitions(rotating_buffer_test
  PRIVATE CARELESS_FOLDER="$<TARGET_FILE_DIR:careless>")

if(TARGET cpu)
  plugbench_add_test(emulated_program program_test.cpp
    LIBRARIES test_backends test_program base_formats cuda_emulator
    PLUGINS emulated_plugins cpu fcn tensors transformers)
endif()
if(TARGET cpu AND TARGET onnx)
  plugbench_add_python_tests(emulated)
endif()
