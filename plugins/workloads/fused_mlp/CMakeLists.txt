find_package(hwy CONFIG QUIET)
find_package(PNG QUIET)
if(NOT hwy_FOUND OR NOT PNG_FOUND)
  message(WARNING "Leaving out fused_mlp, which needs Highway and libpng")
  return()
endif()

add_library(fused_mlp_cpu STATIC cpu/kernel.cpp cpu/layout.cpp cpu/levels.cpp cpu/tiles.cpp)
target_link_libraries(fused_mlp_cpu PUBLIC plugbench::sdk PRIVATE hwy::hwy)
# Highway includes the last two again for each instruction set. One build for each width of vector
# is enough, and vectors whose width is unknown to the compiler cannot form a block of registers.
target_include_directories(fused_mlp_cpu PRIVATE cpu)
target_compile_definitions(fused_mlp_cpu PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|\
HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")
target_compile_options(fused_mlp_cpu PRIVATE -fno-math-errno -fno-trapping-math)

set(sources encoding.cpp network.cpp picture_fit.cpp plugin.cpp)
if(PLUGBENCH_HAS_CUDA)
  file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cuda/*.cpp cuda/*.cu)
endif()
plugbench_add_plugin(fused_mlp ${sources} ${kernels} PORTABLE encoding_layer.cpp)
target_link_libraries(fused_mlp PRIVATE fused_mlp_cpu PNG::PNG)
if(kernels)
  target_compile_definitions(fused_mlp PRIVATE FUSED_MLP_HAS_CUDA)
  target_link_libraries(fused_mlp PRIVATE CUDA::cudart_static)
endif()

# The tests build the same sources again, against an emulator.
get_target_property(all_sources fused_mlp SOURCES)
list(TRANSFORM all_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set_property(GLOBAL PROPERTY PLUGBENCH_FUSED_MLP_SOURCES ${all_sources})
