// One pass that serves activations, add, a bias and both halves of batch norm:
//
//   y = activation(x * x_factor[channel] + z * z_factor[channel] + shift[channel] + bias[channel])
#pragma once

#include "plugins/backends/cuda/kernels/kernels.hpp"

namespace gpu {

// All but x and y may be null: a missing factor is 1, and a missing term 0. y may be x or z.
struct Affine {
  const void* x;
  void* y;
  engine::Activation activation;
  const void* z = nullptr;
  const void* bias = nullptr;  // in the type of x, z and y
  const float* x_factor = nullptr;
  const float* z_factor = nullptr;
  const float* shift = nullptr;
};

// `like` gives the shape, type and layout.
void queue_affine(const PbContext& context, const Tensor& like, const Affine& affine);

}  // namespace gpu
