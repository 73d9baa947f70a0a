// Softmax of rows.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The compound op "softmax", on planar [rows, columns] in the compute type. A row that is all minus
// infinity gives zeros. y may be at x's address.
struct Softmax {
  Tensor x, y;

  static Softmax of(const Call& call);
};

// The compound op "softmax_gradient": dx = y * (dy - the row's sum of y * dy). dx may be at dy's
// address.
struct SoftmaxBackward {
  Tensor y, dy, dx;

  static SoftmaxBackward of(const Call& call);
};

// Along the last axis.
Value softmax(Builder& builder, Value x);
// The logarithm of the sum of exp(x) along the last axis, which is left 1 long. It is 0 for a row
// that is all minus infinity.
Value log_denominator(Builder& builder, Value x);

}  // namespace engine
