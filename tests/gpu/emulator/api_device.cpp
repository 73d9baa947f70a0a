// The runtime's entry points for devices and errors.
#include <cstdio>

#include "tests/gpu/emulator/gpu.hpp"
#include "tests/gpu/emulator/recorded_device.hpp"

using namespace emulator;

cudaError_t cudaDriverGetVersion(int* version) {
  *version = Access().gpu->settings.driver_version;
  return cudaSuccess;
}

// With no driver the real one, too, leaves the count unwritten.
cudaError_t cudaGetDeviceCount(int* count) {
  return enter([&](Gpu& gpu) { *count = gpu.settings.devices; });
}

cudaError_t cudaSetDevice(int device) {
  return enter([&](Gpu& gpu) {
    if (device < 0 || device >= gpu.settings.devices) {
      return cudaErrorInvalidDevice;
    }
    gpu.current_device = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return enter([&](Gpu& gpu) { *device = gpu.current_device; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return enter([&](Gpu& gpu) {
    if (device < 0 || device >= gpu.settings.devices) {
      return cudaErrorInvalidDevice;
    }
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "Emulated GPU %d", device);
    properties->major = gpu.settings.capability / 10;
    properties->minor = gpu.settings.capability % 10;
    properties->totalGlobalMem = gpu.settings.memory_bytes;
    properties->multiProcessorCount = gpu.settings.multiprocessors;
    properties->sharedMemPerBlockOptin = gpu.most_shared_bytes();
    properties->l2CacheSize = (gpu.settings.capability == 90 ? 50 : 4) << 20;
    properties->pciBusID = device + 1;
    properties->uuid.bytes[15] = static_cast<char>(device + 1);
    return cudaSuccess;
  });
}

// Those that the settings give, and any other that a recording holds.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  return enter([&](Gpu& gpu) {
    const std::map<cudaDeviceAttr, int> own{
        {cudaDevAttrComputeCapabilityMajor, gpu.settings.capability / 10},
        {cudaDevAttrComputeCapabilityMinor, gpu.settings.capability % 10},
        {cudaDevAttrMultiProcessorCount, gpu.settings.multiprocessors}};
    const std::optional<int> found =
        own.contains(attribute) ? own.at(attribute) : recorded_attribute(attribute);
    *value = found.value_or(*value);
    return found ? cudaSuccess : cudaErrorInvalidValue;
  });
}

// Every pair is connected alike.
cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return enter([&](Gpu& gpu) {
    *can_access = device != peer ? 1 : 0;
    return std::max(device, peer) < gpu.settings.devices ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int /*source*/,
                                      int /*target*/) {
  return enter([&](Gpu& /*gpu*/) {
    require(attribute == cudaDevP2PAttrPerformanceRank, "only a path's rank is emulated");
    *value = 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return enter([&](Gpu& gpu) {
    require(flags == 0 && peer != gpu.current_device, "a GPU is not its own peer");
    require(gpu.peer_paths.emplace(gpu.current_device, peer).second, "a path was opened twice");
  });
}

// Every error here is either returned at once or stays for good.
cudaError_t cudaGetLastError() {
  return enter([](Gpu& /*gpu*/) {});
}

cudaError_t cudaDeviceSynchronize() {
  return enter([](Gpu& gpu) { gpu.wait_for_all(); });
}

cudaError_t cudaDeviceReset() {
  reset(Settings(Access().gpu->settings));
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInsufficientDriver: return "the driver is missing or too old";
    case cudaErrorNoDevice: return "there is no device";
    case cudaErrorInvalidDevice: return "there is no device of that index";
    case cudaErrorNotReady: return "the work has not finished";
    case sticky_error: return Access().gpu->violation.c_str();
    default: return "an error that the emulated GPU never gives";
  }
}
