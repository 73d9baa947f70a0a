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
# cannot form a block of registers. Only the integer products also have one for VNNI, AVX3_DL.
add_library(cpu_vectors INTERFACE)
target_link_libraries(cpu_vectors INTERFACE hwy::hwy)
target_compile_definitions(cpu_vectors INTERFACE "CPU_UNUSED_TARGETS=(HWY_SSSE3|HWY_SSE4|\
HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)"
  "HWY_DISABLED_TARGETS=(CPU_UNUSED_TARGETS|HWY_AVX3_DL)")

# Highway includes each of these once for every instruction set, so they are units of their own.
set(vector_sources
  simd/attention.cpp simd/attention_decode.cpp
  simd/batch_norm.cpp simd/depthwise.cpp simd/depthwise_row.cpp simd/indirect.cpp
  simd/functions.cpp simd/multiply.cpp simd/peak.cpp
  simd/packed_block.cpp simd/stored_block.cpp simd/sums.cpp
  simd/stream.cpp simd/strip.cpp winograd/filter_products.cpp
  winograd/depth.cpp winograd/filters.cpp winograd/input.cpp winograd/output.cpp)
add_library(cpu_device STATIC
  attention.cpp attention_decode.cpp attention_gradient.cpp attention_tiles.cpp rotary.cpp
  activation_backward.cpp average_pool.cpp batch_norm.cpp block_copy.cpp conv.cpp
  conv_depthwise.cpp conv_indirect.cpp conv_onednn.cpp conv_product.cpp convert.cpp cpu_device.cpp dropout.cpp
  elementwise.cpp gather.cpp generation.cpp loss.cpp matmul.cpp matmul_packed.cpp
  matmul_streaming.cpp matmul_update.cpp max_pool.cpp normalize.cpp
  onednn.cpp pipeline.cpp product.cpp reduce.cpp resample.cpp softmax.cpp stored.cpp
  thread_pool.cpp top_k.cpp window_table.cpp winograd/convolve.cpp winograd/few_tiles.cpp
  winograd/gradient.cpp winograd/schedule.cpp ${vector_sources})
plugbench_compile_together(cpu_device)
set_source_files_properties(thread_pool.cpp ${vector_sources}
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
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
