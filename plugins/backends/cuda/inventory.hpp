// The GPUs and libraries of this machine. All of it is safe to call with no driver.
#pragma once

#include <cuda_runtime_api.h>

#include <plugbench/report.hpp>

namespace gpu {

// Devices are numbered as nvidia-smi numbers them.
struct Inventory {
  // Throws pb::Unsupported, with the reason, where there is none.
  static int32_t count_devices();
  static void describe_device(int32_t index, const pb::Report& report);
  static void describe_libraries(const pb::Report& report);
};

cudaDeviceProp properties_of(int32_t index);
// As in "0000:3b:00.0".
std::string pci_address(const cudaDeviceProp& properties);
// As in "9.0".
std::string compute_capability(const cudaDeviceProp& properties);

}  // namespace gpu
