// Launches kernels. For files that nvcc compiles. Every launch goes through pb::cuda::launch and
// never through <<<>>>, so that a test can run the same source against a stand-in for the runtime.
#pragma once

#include <cuda_runtime.h>
#include <plugbench/abi/context.h>

#include <algorithm>
#include <plugbench/cuda_status.hpp>

// Before a loop over an array that must stay in registers.
#ifdef __CUDA_ARCH__
#define PB_UNROLL _Pragma("unroll")
#else
#define PB_UNROLL
#endif

namespace pb::cuda {

constexpr unsigned warp_threads = 32;
constexpr unsigned block_threads = 256;

struct Grid {
  dim3 blocks;
  dim3 threads{block_threads};
  size_t shared_bytes = 0;
};

// For a kernel that loops from first_index() in steps of index_stride().
inline Grid grid_for(int64_t count, int64_t most_blocks = 4096) {
  const int64_t blocks = (count + block_threads - 1) / block_threads;
  return {dim3(static_cast<unsigned>(std::clamp<int64_t>(blocks, 1, most_blocks)))};
}
__device__ inline int64_t first_index() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline int64_t index_stride() {
  return int64_t{gridDim.x} * blockDim.x;
}

// Values that move to or from memory in one instruction, or two where they pass 16 bytes.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T lanes[Count];

  __device__ static Pack load(const T* address) { return *reinterpret_cast<const Pack*>(address); }
  __device__ void store(T* address) const { *reinterpret_cast<Pack*>(address) = *this; }
};

template <class... Parameters, class... Arguments>
void launch(const PbContext& context, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  constexpr size_t default_shared_limit = size_t{48} * 1024;
  if (grid.shared_bytes > default_shared_limit) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "raising a kernel's shared memory");
  }
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(context.stream);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

// Every lane of a whole warp calls this, and each gets the sum.
template <class T>
__device__ T warp_sum(T value) {
  for (int distance = warp_threads / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xffffffffU, value, distance);
  }
  return value;
}

// The same for a one-dimensional block of whole warps. The order of the sum is fixed.
template <class T>
__device__ T block_sum(T value) {
  __shared__ T warp_totals[warp_threads];
  const unsigned lane = threadIdx.x % warp_threads;
  value = warp_sum(value);
  if (lane == 0) {
    warp_totals[threadIdx.x / warp_threads] = value;
  }
  __syncthreads();
  value = lane < blockDim.x / warp_threads ? warp_totals[lane] : T{0};
  // A second call must not overwrite the totals before all have read them.
  __syncthreads();
  return warp_sum(value);
}

}  // namespace pb::cuda
