// Layer norm and RMS norm of rows, on which group norm and instance norm stand too.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The compound op "normalize": y = (x - mean) * inverse_deviation * scale + shift, in each row.
// x and y are planar [rows, columns] in the compute type. scale and shift are [columns] in fp32,
// and either may be absent. The statistics are [rows, 1] in the exact type, and absent in
// inference. Without `centered`, the mean is absent and counts as 0. The variance is the mean of
// the squares about the mean, and never a difference of two large sums.
struct Normalize {
  bool centered;
  double epsilon;
  Tensor x, scale, shift, y, mean, inverse_deviation;

  static Normalize of(const Call& call);
};

// The compound op "normalize_gradient". dscale and dshift are fp32, and either may be absent. dx
// may be at dy's address. Fusion may give it an addend to add to dx, which lies as dx does.
struct NormalizeBackward {
  Tensor x, scale, mean, inverse_deviation, dy, dx, dscale, dshift;
  Tensor addend;

  static NormalizeBackward of(const Call& call);
};

}  // namespace engine
