// A handle of cuDNN that is made on demand, so that a model which needs none spends no time or
// memory on it.
#pragma once

#include "plugins/backends/cuda/cudnn/descriptor.hpp"
#include "plugins/backends/cuda/runtime.hpp"

namespace gpu::cudnn {

class LazyHandle {
 public:
  // For the current device.
  explicit LazyHandle(cudaStream_t stream) : stream_(stream) {}

  cudnnHandle_t get() {
    if (!owned_) {
      cudnnHandle_t made = nullptr;
      check(cudnnCreate(&made), "starting");
      Owned<cudnnHandle_t, cudnnDestroy> fresh(made);
      check(cudnnSetStream(made, stream_), "setting the stream");
      owned_ = std::move(fresh);
    }
    return owned_.get();
  }

 private:
  cudaStream_t stream_;
  Owned<cudnnHandle_t, cudnnDestroy> owned_;
};

}  // namespace gpu::cudnn
