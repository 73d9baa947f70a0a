if(NOT PLUGBENCH_HAS_CUDA)
  return()
endif()

# The tests build the same sources again, against an emulator.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/finder.cpp)
set_property(GLOBAL PROPERTY PLUGBENCH_CUDA_SOURCES ${sources})
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/plugin.cpp)

add_library(cuda_device STATIC ${sources})
# The kernels are one unit too (from CMake 3.31): nvcc parses the headers several times for each.
set_target_properties(cuda_device PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(cuda_device PUBLIC engine CUDA::cudart_static CUDA::cublasLt CUDA::cudnn
  ${CMAKE_DL_LIBS})

# A target named "cuda" would be taken for the driver's library by anything that links -lcuda.
plugbench_add_plugin(cuda_backend plugin.cpp)
set_target_properties(cuda_backend PROPERTIES OUTPUT_NAME cuda)
target_link_libraries(cuda_backend PRIVATE backend_entry cuda_device)

add_executable(cuda-finder finder.cpp inventory.cpp)
target_include_directories(cuda-finder PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(cuda-finder PRIVATE plugbench::sdk CUDA::cudart_static)
set_target_properties(cuda-finder PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/plugbench)
# The host runs nothing that anyone can write to, as under umask 000.
add_custom_command(TARGET cuda-finder POST_BUILD COMMAND chmod o-w $<TARGET_FILE:cuda-finder>)
add_dependencies(cuda_backend cuda-finder)
