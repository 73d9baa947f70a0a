// For tests that call the runtime themselves: a new device, with two streams and an event.
#pragma once

#include <doctest/doctest.h>

#include <string>

#include "tests/gpu/emulator/control.hpp"
#include "tests/gpu/emulator/device.hpp"

namespace testing {

inline void must(cudaError_t status) {
  REQUIRE_MESSAGE(status == cudaSuccess, std::string(cudaGetErrorString(status)));
}

// Whether the call failed, with this in its message.
inline bool refused(cudaError_t status, const std::string& reason) {
  return status != cudaSuccess &&
         std::string(cudaGetErrorString(status)).find(reason) != std::string::npos;
}

struct FreshGpu {
  explicit FreshGpu(const emulator::Settings& settings = {}) {
    emulator::reset(settings);
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    must(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    must(cudaEventCreateWithFlags(&event, cudaEventDefault));
  }

  [[nodiscard]] static float* floats(size_t count, bool pinned = false) {
    void* address = nullptr;
    must(pinned ? cudaHostAlloc(&address, count * sizeof(float), cudaHostAllocDefault)
                : cudaMalloc(&address, count * sizeof(float)));
    return static_cast<float*>(address);
  }

  [[nodiscard]] float read(const float* address) const {
    float value = 0;
    must(cudaMemcpyAsync(&value, address, sizeof(value), cudaMemcpyDeviceToHost, stream));
    return value;
  }

  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  cudaEvent_t event = nullptr;
};

}  // namespace testing
