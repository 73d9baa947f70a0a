// Dense layers through cuBLASLt.
#pragma once

#include <memory>

#include "plugins/backends/engine/device.hpp"

namespace gpu {

// Must outlive the candidates and the kernels that it gives.
class DenseLayers {
 public:
  // For the current device.
  DenseLayers();
  ~DenseLayers();

  // Of the library that is loaded. Works with no driver.
  static std::string version();

  engine::Candidates candidates(const engine::DenseForward& op, const engine::Settings& settings);
  engine::Candidates candidates(const engine::DenseBackwardData& op,
                                const engine::Settings& settings);
  engine::Candidates candidates(const engine::DenseBackwardWeights& op,
                                const engine::Settings& settings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpu
