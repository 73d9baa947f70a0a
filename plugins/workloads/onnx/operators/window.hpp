// The sliding window of a convolution or a pool, as the attributes of a node give it.
#pragma once

#include "plugins/workloads/onnx/operation.hpp"

namespace onnx_model {

// Each list has one entry for every spatial axis, and none is beyond int32.
struct Window {
  // Reads `strides`, `dilations` and `pads`.
  Window(Operation& node, Shape lengths);

  // Reads `auto_pad`, which may replace the padding by one that suits `x`.
  void pad_automatically(Operation& node, const Value& x);
  // Half of `total` on each side. An odd one goes to the far side if `upper`.
  void split_padding(size_t axis, int64_t total, bool upper);

  // From the first tap to the last.
  [[nodiscard]] int64_t reach(size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  // How many windows lie along an axis of this length. Throws if none does.
  [[nodiscard]] int64_t count(size_t axis, int64_t length, bool round_up = false) const;

  Shape size;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
};

// Throws unless the list has `count` entries, each from `least` to the largest int32.
Shape checked_lengths(Shape lengths, size_t count, int64_t least, const std::string& what);
std::string auto_pad_of(Operation& node);

}  // namespace onnx_model
