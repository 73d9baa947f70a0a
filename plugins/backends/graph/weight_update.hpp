// The optimizer's update of one weight, whole or a piece at a time.
#pragma once

#include <plugbench/abi/optimizer.h>

#include <string>
#include <vector>

#include "plugins/backends/graph/tensor.hpp"

namespace engine {

struct Frame;
struct Kernel;

struct WeightUpdate {
  const PbOptimizerInterface* table = nullptr;
  void* optimizer = nullptr;
  std::string optimizer_name;
  std::string weight_name;
  Tensor master;
  Tensor copy;
  std::vector<Tensor> state;

  explicit operator bool() const { return table != nullptr; }
  [[nodiscard]] std::string name() const { return optimizer_name + " on " + weight_name; }
  // What it changes, after `others`.
  [[nodiscard]] std::vector<Tensor> operands(std::vector<Tensor> others) const;
  // Updates `count` elements from `first`, whose gradients start at `gradient`. The frame's
  // context must have PB_OPTIMIZER_WORKSPACE_BYTES that no other thread uses.
  void apply(const Frame& frame, int64_t first, int64_t count, const float* gradient) const;
};

// Updates the whole weight.
Kernel kernel_of(const WeightUpdate& update, const Tensor& gradient);

}  // namespace engine
