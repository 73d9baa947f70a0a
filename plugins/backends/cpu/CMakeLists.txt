find_package(dnnl 3 CONFIG QUIET)
find_package(OpenMP COMPONENTS CXX)
if(NOT dnnl_FOUND OR NOT OpenMP_CXX_FOUND)
  message(WARNING "Leaving out the cpu back end, which needs oneDNN 3 and OpenMP")
  return()
endif()
if(NOT DNNL_CPU_THREADING_RUNTIME STREQUAL "OMP")
  message(WARNING "Leaving out the cpu back end: it shares OpenMP's threads with oneDNN, "
    "and this oneDNN was built for ${DNNL_CPU_THREADING_RUNTIME}")
  return()
endif()

add_library(cpu_device STATIC
  activation.cpp activation_backward.cpp average_pool.cpp batch_norm.cpp conv.cpp conv_gemm.cpp
  cpu_device.cpp dense.cpp dropout.cpp loss.cpp max_pool.cpp onednn.cpp rearrange.cpp
  thread_pool.cpp)
target_link_libraries(cpu_device PUBLIC host_device PRIVATE DNNL::dnnl OpenMP::OpenMP_CXX)
# Without these, a loop with a square root or a choice between two floats is not vectorised.
target_compile_options(cpu_device PRIVATE -fno-math-errno -fno-trapping-math)

plugbench_add_plugin(cpu plugin.cpp)
target_link_libraries(cpu PRIVATE cpu_device)
