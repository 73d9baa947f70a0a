// Sums and maxima over any axes.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "reduce": y = scale * the sum, or the maximum, of x over the axes on which y is 1 long. A
// NaN is the maximum. x is a view with any strides and offset, in the compute type or fp32. y has
// its rank, is in the exact type, and is dense with any order of axes.
struct Reduce {
  bool maximum;
  double scale;
  Tensor x, y;

  static Reduce of(const Call& call);
};

// These leave each of the axes 1 long.
Value sum(Builder& builder, Value x, const std::vector<size_t>& axes, double scale = 1);
Value mean(Builder& builder, Value x, const std::vector<size_t>& axes);
Value maximum(Builder& builder, Value x, const std::vector<size_t>& axes);
// The gradient of a broadcast from this shape.
Value sum_to_shape(Builder& builder, Value gradient, const Shape& shape);

}  // namespace engine
