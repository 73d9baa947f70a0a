// Owns a block of a device's memory.
#pragma once

#include <plugbench/draft/backend.h>

#include <memory>

#include "plugins/backends/device/device.hpp"

namespace engine {

struct Release {
  Device* device;
  void operator()(std::byte* address) const { device->release(PB_MEMORY_DEVICE, address); }
};
using Allocation = std::unique_ptr<std::byte, Release>;

inline Allocation allocate(Device& device, uint64_t bytes) {
  return {static_cast<std::byte*>(device.allocate(PB_MEMORY_DEVICE, bytes)), Release{&device}};
}

}  // namespace engine
