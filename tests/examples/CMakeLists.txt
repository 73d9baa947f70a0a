plugbench_add_python_tests(examples)

set(examples ${PROJECT_SOURCE_DIR}/sdk/examples)

# These only describe a network, as resnet18 does, so they can share this tree's precompiled header.
foreach(name IN ITEMS dlrm lstm mobilenet_v2 unet)
  plugbench_add_plugin(example_${name} ${examples}/${name}/${name}.cpp)
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/networks)
endforeach()

# The tests build each other example as a project of its own. This target is never built: it shows
# the sources to clang-tidy.
set(rms_norm ${examples}/rms_norm/rms_norm.cpp ${examples}/rms_norm/cpu.cpp)
add_library(example_sources OBJECT EXCLUDE_FROM_ALL
  ${examples}/lamb/lamb.cpp ${examples}/resnet18/resnet18.cpp ${examples}/spirals/spirals.c
  ${rms_norm})
target_link_libraries(example_sources PRIVATE plugbench::sdk)

if(NOT PLUGBENCH_HAS_CUDA)
  return()
endif()
set_source_files_properties(${examples}/rms_norm/cuda.cu PROPERTIES LANGUAGE CXX)
plugbench_add_plugin(emulated_rms_norm ${rms_norm} ${examples}/rms_norm/cuda.cu)
target_compile_definitions(emulated_rms_norm PRIVATE RMS_NORM_HAS_CUDA)
plugbench_add_plugin(emulated_lamb ${examples}/lamb/lamb.cpp)
foreach(target IN ITEMS emulated_lamb emulated_rms_norm)
  target_link_libraries(${target} PRIVATE cuda_kernel_harness)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/emulated)
endforeach()
