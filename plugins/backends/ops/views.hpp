// Ops that move no values, or only copy them.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "convert": y = scale * x, between any types and strides. Either may be a view with an
// offset, and x may repeat elements. From integers to integers it is exact.
struct Convert {
  double scale;
  Tensor x, y;

  static Convert of(const Call& call);
  [[nodiscard]] Call call() const;
};

// Rounded to the type, which is the exact one unless given.
Value constant(Builder& builder, Shape shape, std::vector<double> values, PbType type = {});
Value scalar(Builder& builder, double value);

Value reshape(Builder& builder, Value x, Shape shape);
// Axis i of the result is axis order[i] of x.
Value transpose(Builder& builder, Value x, const std::vector<size_t>& order);
Value swap_axes(Builder& builder, Value x, size_t first, size_t second);
Value slice(Builder& builder, Value x, size_t axis, int64_t first, int64_t count, int64_t step = 1);
Value broadcast(Builder& builder, Value x, const Shape& shape);
Value stop_gradient(Builder& builder, Value x);
Value concat(Builder& builder, const Values& parts, size_t axis);
// `value` in the shape and type of `like`, but `length` long on one axis.
Value filled_like(Builder& builder, Value like, size_t axis, int64_t length, double value);

// By NumPy's rules. Throws an error with both shapes.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace engine
