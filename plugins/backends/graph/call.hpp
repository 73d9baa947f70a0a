// An op on tensors in memory: what a device is asked to compute. The header of each op has a struct
// that gives its operands names.
#pragma once

#include <plugbench/options.hpp>

#include "plugins/backends/graph/weight_update.hpp"

namespace engine {

struct Op;
using Attributes = pb::Options;

// Results are overwritten, and share no memory with an input unless the op says so.
struct Call {
  const Op* op = nullptr;
  Attributes attributes;
  Tensors inputs;  // one for each that the op has; those that are left out are absent
  Tensors results;
  // On a matrix product that is a weight's gradient: the update to make with it, in place of
  // storing it. The result then has its shape and no buffer.
  WeightUpdate update;

  [[nodiscard]] const std::string& name() const;
  // All that are present.
  [[nodiscard]] Tensors operands() const;
  // Equal for two calls that the same kernel would serve equally fast.
  [[nodiscard]] std::string signature() const;
};

// As in "axis=1 window=[3, 3]".
std::string to_string(const Attributes& attributes);

}  // namespace engine
