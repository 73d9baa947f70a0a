// Batch norm. x, y and their gradients are dense, in the compute type and the formats' layout.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "batch_norm": y = activation(normalised x * scale + shift + addend). The four weights are
// fp32. Training writes the batch's mean and biased variance, in the exact type, and moves the
// running values by `momentum` towards the mean and the unbiased variance. In inference `mean` and
// `variance` are absent and the running values are used. The activation and the addend come from
// fusion.
struct BatchNormForward {
  double epsilon;
  double momentum;
  Activation activation;
  Tensor x, scale, shift, running_mean, running_variance, mean, variance, y;
  Tensor addend;

  static BatchNormForward of(const Call& call);
};

// The op "batch_norm_gradient". dscale and dshift are fp32, and dx may be at dy's address. Fusion
// may have it first take dy back through an activation whose result is `y`, and keep that gradient
// in `daddend` too.
struct BatchNormBackward {
  double epsilon;
  Tensor x, scale, mean, variance, dy, dx, dscale, dshift;
  Activation activation;
  Tensor y, daddend;

  static BatchNormBackward of(const Call& call);
};

}  // namespace engine
