// Convolutions through cuDNN's graph API.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/conv.hpp"

namespace gpu {

// Must outlive the candidates and the kernels that it gives.
class Convolutions {
 public:
  // For the current device.
  explicit Convolutions(cudaStream_t stream);
  ~Convolutions();

  // Of the library that is loaded. Works with no driver.
  static std::string version();

  engine::Candidates candidates(const engine::ConvForward& op, const engine::Settings& settings);
  engine::Candidates candidates(const engine::ConvBackwardData& op,
                                const engine::Settings& settings);
  engine::Candidates candidates(const engine::ConvBackwardWeights& op,
                                const engine::Settings& settings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpu
