// Launches that overlap. From compute capability 9.0, a kernel's blocks can be set up while the one
// before it still runs, which hides the gap between the two. Each thread of a kernel that is
// launched here must call await_previous_kernel(), once, before it touches global memory.
#pragma once

#include <plugbench/cuda.hpp>

namespace gpu {

__device__ inline void await_previous_kernel() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Into L2, which stays coherent, so this may come before the wait.
__device__ inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

template <class... Parameters, class... Arguments>
void queue_kernel(const PbContext& context, void (*kernel)(Parameters...),
                  const pb::cuda::Grid& grid, const Arguments&... arguments) {
  // Code that was compiled for an older GPU has no wait, even where a newer one runs it.
  cudaFuncAttributes compiled{};
  pb::cuda::check(cudaFuncGetAttributes(&compiled, reinterpret_cast<const void*>(kernel)),
                  "loading a kernel");
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid.blocks,       grid.threads,
                                  grid.shared_bytes, static_cast<cudaStream_t>(context.stream),
                                  &overlap,          compiled.ptxVersion >= 90 ? 1U : 0U};
  pb::cuda::check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace gpu
