// Stands in for the toolkit's header, so that a C++ compiler can build a kernel's source for the
// emulated GPU. Link `cuda_kernel_harness`.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "tests/gpu/emulator/kernel.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names

// The tag ends up in the name of the array's section, by which shared_memory.ld gathers them all.
#undef __shared__
#define __shared__ __attribute__((abi_tag("emulated_shared"))) static
#define __launch_bounds__(...)

extern "C" __attribute__((visibility("hidden"))) std::byte emulated_shared_begin[];
extern "C" __attribute__((visibility("hidden"))) std::byte emulated_shared_end[];

inline void __syncthreads(int line = __builtin_LINE()) {
  emulator::synchronize_block(line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = emulator::shuffle_xor(mask, bits, static_cast<unsigned>(lane_mask));
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

inline void cudaGridDependencySynchronize() {
  ++emulator::dependency_waits;
}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

// Blocks run one at a time and have no caches, so every write is seen at once.
inline void __threadfence() {}
template <class T>
T __ldcg(const T* address) {
  return *address;
}

// A thread is interrupted only at a barrier or a shuffle, so plain arithmetic is atomic.
template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  ++emulator::atomic_operations;
  return std::exchange(*address, value);
}
inline unsigned atomicInc(unsigned* address, unsigned largest) {
  return atomicExch(address, *address >= largest ? 0 : *address + 1);
}
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address + value);
}
template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, std::max(*address, value));
}
template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return atomicExch(address, *address | value);
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               std::type_identity_t<Parameters>... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  [[maybe_unused]] const auto address_in = []<class T>(const T& argument) -> const void* {
    if constexpr (std::is_pointer_v<T>) {
      return argument;
    }
    return nullptr;
  };
  const std::array<const void*, sizeof...(Parameters)> pointers{address_in(arguments)...};
  return emulator::launch(*config,
                          {reinterpret_cast<const void*>(kernel),
                           [=] { kernel(arguments...); },
                           {+emulated_shared_begin, +emulated_shared_end}},
                          pointers);
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
