// The runtime's entry points for allocations and copies.
#include <cstring>

#include "tests/gpu/emulator/gpu.hpp"

using namespace emulator;

namespace {

void begin_allocation(Gpu& gpu) {
  gpu.refuse_in_capture("an allocation or release of memory");
  ++gpu.counts.allocations;
}

// Returns whether the range is pageable.
bool check_side(const Memory& memory, const void* address, size_t bytes, bool on_device) {
  if (on_device) {
    require(memory.is_device(address, bytes),
            "the device's side of a copy does not lie in one live allocation");
    return false;
  }
  require(!memory.is_device(address, 1), "the host's side of a copy is device memory");
  const bool pinned = memory.is_pinned(address, 1);
  require(!pinned || memory.is_pinned(address, bytes), "a copy overruns its pinned allocation");
  return !pinned;
}

void copy(Gpu& gpu, void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
          Stream& stream) {
  require(kind != cudaMemcpyDefault && kind != cudaMemcpyHostToHost,
          "only copies that name a device's side are emulated");
  if (bytes == 0) {
    return;
  }
  gpu.counts.copies += kind != cudaMemcpyDeviceToDevice ? 1 : 0;
  const bool to_pageable = check_side(gpu.memory, target, bytes, kind != cudaMemcpyDeviceToHost);
  const bool from_pageable = check_side(gpu.memory, source, bytes, kind != cudaMemcpyHostToDevice);
  if (from_pageable) {
    // The driver stages it before the call returns, and may wait for the stream to do so.
    gpu.wait_for({});
    const auto* first = static_cast<const std::byte*>(source);
    stream.add([target, staged = std::vector(first, first + bytes)] {
      std::memcpy(target, staged.data(), staged.size());
    });
    return;
  }
  if (to_pageable) {
    gpu.wait_for(stream.end());
    Memory::read(target, source, bytes);
    return;
  }
  stream.add([=] { std::memcpy(target, source, bytes); });
}

}  // namespace

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return enter([&](Gpu& gpu) {
    begin_allocation(gpu);
    const uint64_t total = gpu.settings.memory_bytes;
    const bool fits = bytes <= total - std::min(total, gpu.memory.used_bytes());
    *address = fits && bytes > 0 ? gpu.memory.allocate(bytes) : nullptr;
    return *address != nullptr || bytes == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return enter([&](Gpu& gpu) {
    begin_allocation(gpu);
    *address = gpu.memory.allocate_pinned(bytes);
    return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFree(void* address) {
  return enter<true>([&](Gpu& gpu) {
    begin_allocation(gpu);
    if (address != nullptr) {
      gpu.wait_for_all();
      gpu.memory.release(address);
    }
  });
}

cudaError_t cudaFreeHost(void* address) {
  return enter<true>([&](Gpu& gpu) {
    begin_allocation(gpu);
    if (address != nullptr) {
      gpu.wait_for_all();
      gpu.memory.release_pinned(address);
    }
  });
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return enter([&](Gpu& gpu) {
    *total_bytes = gpu.settings.memory_bytes;
    *free_bytes = *total_bytes - std::min<size_t>(*total_bytes, gpu.memory.used_bytes());
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return enter([&](Gpu& gpu) { copy(gpu, target, source, bytes, kind, gpu.stream(stream)); });
}

cudaError_t cudaMemcpyPeerAsync(void* target, int /*target_device*/, const void* source,
                                int /*source_device*/, size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return enter([&](Gpu& gpu) {
    copy(gpu, target, source, bytes, kind, gpu.stream(nullptr));
    gpu.wait_for(gpu.stream(nullptr).end());
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return enter([&](Gpu& gpu) {
    if (bytes > 0) {
      require(gpu.memory.is_device(target, bytes), "a memset does not lie in one live allocation");
      gpu.stream(stream).add([=] { std::memset(target, value, bytes); });
    }
  });
}
