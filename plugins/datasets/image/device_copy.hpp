#pragma once

#include <plugbench/abi/tensor.h>

#include <memory>
#include <plugbench/portable.hpp>
#include <vector>

#ifdef PB_HAS_CUDA
#include <plugbench/cuda.hpp>
#endif

namespace image {

using DeviceCopy = std::unique_ptr<float, void (*)(float*)>;

// Null unless `device`, which must be current, is a GPU that this build has kernels for. The copy
// is complete on return, so any stream may read it.
inline DeviceCopy copy_to([[maybe_unused]] PbDevice device,
                          [[maybe_unused]] const std::vector<float>& values) {
#ifdef PB_HAS_CUDA
  if (device.type == PB_DEVICE_CUDA) {
    const size_t bytes = values.size() * sizeof(float);
    void* memory = nullptr;
    pb::cuda::check(cudaMalloc(&memory, bytes), "allocating the picture on the GPU");
    // A failure to free is left from earlier work, which has reported it.
    DeviceCopy copy(static_cast<float*>(memory), [](float* owned) { cudaFree(owned); });
    pb::cuda::check(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice),
                    "uploading the picture");
    // From pageable memory, cudaMemcpy may return once the data is staged.
    pb::cuda::check(cudaDeviceSynchronize(), "waiting for the picture's upload");
    return copy;
  }
#endif
  return {nullptr, nullptr};
}

}  // namespace image
