// Matrix products through cuBLASLt.
#pragma once

#include <memory>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/matmul.hpp"

namespace gpu {

// Must outlive the candidates and the kernels that it gives.
class MatrixProducts {
 public:
  // For the current device.
  MatrixProducts();
  ~MatrixProducts();

  // Of the library that is loaded. Works with no driver.
  static std::string version();

  // Whether it takes what has been fused into the product.
  static bool accepts(const engine::Matmul& op);
  engine::Candidates candidates(const engine::Matmul& op, const engine::Settings& settings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpu
