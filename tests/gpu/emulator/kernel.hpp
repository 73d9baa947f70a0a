// What the stand-in for <cuda_runtime.h> needs from the emulated GPU to run a kernel's source.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#pragma GCC visibility push(default)
// Those of the thread that is running.
// NOLINTBEGIN(readability-identifier-naming): CUDA's names
extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace emulator {

// By all the threads of this process's kernels so far.
extern int64_t atomic_operations;
// By those of the kernel that is running, for the kernel before it.
extern int64_t dependency_waits;

struct Kernel {
  const void* function;
  std::function<void()> thread;  // holds the arguments
  // Every static __shared__ array of the kernel's binary.
  std::span<std::byte> static_shared;
};

// `pointers` are the arguments that are addresses, none of which may be pageable.
cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel,
                   std::span<const void* const> pointers);

// These are for a kernel's threads. Barriers are told apart by their lines.
void synchronize_block(int line);
uint64_t shuffle_xor(unsigned mask, uint64_t bits, unsigned lane_mask);
// What `extern __shared__` would name.
void* dynamic_shared_memory();

}  // namespace emulator
#pragma GCC visibility pop
