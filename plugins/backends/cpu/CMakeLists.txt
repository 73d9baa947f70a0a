find_package(dnnl 3 CONFIG QUIET)
find_package(hwy CONFIG QUIET)
find_package(OpenMP COMPONENTS CXX)
if(NOT dnnl_FOUND OR NOT hwy_FOUND OR NOT OpenMP_CXX_FOUND)
  message(WARNING "Leaving out the cpu back end, which needs oneDNN 3, Highway and OpenMP")
  return()
endif()
if(NOT DNNL_CPU_THREADING_RUNTIME STREQUAL "OMP")
  message(WARNING "Leaving out the cpu back end: it shares OpenMP's threads with oneDNN, "
    "and this oneDNN was built for ${DNNL_CPU_THREADING_RUNTIME}")
  return()
endif()

# One build for each width of vector is enough, and vectors whose width is unknown to the compiler
# cannot form a block of registers.
add_library(cpu_vectors INTERFACE)
target_link_libraries(cpu_vectors INTERFACE hwy::hwy)
target_compile_definitions(cpu_vectors INTERFACE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|\
HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")

add_library(cpu_device STATIC
  activation.cpp activation_backward.cpp average_pool.cpp batch_norm.cpp chain.cpp conv.cpp
  conv_direct.cpp conv_gemm.cpp cpu_device.cpp dense.cpp dense_update.cpp dropout.cpp
  folded_pool.cpp loss.cpp max_pool.cpp onednn.cpp rearrange.cpp thread_pool.cpp
  simd/multiply.cpp simd/peak.cpp
  winograd/convolve.cpp winograd/filters.cpp winograd/gradient.cpp winograd/input.cpp
  winograd/output.cpp winograd/schedule.cpp)
target_precompile_headers(cpu_device PRIVATE ${PLUGBENCH_STANDARD_HEADERS})
target_link_libraries(cpu_device PUBLIC host_device PRIVATE cpu_vectors DNNL::dnnl OpenMP::OpenMP_CXX)
# Without these, a loop with a square root or a choice between two floats is not vectorised.
target_compile_options(cpu_device PRIVATE -fno-math-errno -fno-trapping-math)
plugbench_optimize_under_sanitizers(simd/multiply.cpp simd/peak.cpp)
if(PLUGBENCH_OPENMP_COMPILER)
  plugbench_compile_for_libgomp(cpu_device thread_pool.cpp)
endif()

plugbench_add_plugin(cpu plugin.cpp)
target_link_libraries(cpu PRIVATE backend_entry cpu_device)
