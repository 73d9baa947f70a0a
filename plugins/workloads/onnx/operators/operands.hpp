// Checks of a layer's inputs and attributes, and the small graphs that several layers are made of.
#pragma once

#include <initializer_list>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {

// `what` names the value in the error, as in "its weight".
void require_shape(const Value& value, const Shape& shape, const std::string& what);
void require_rank(const Value& value, int64_t least, int64_t most, const std::string& what);
void require_elements(const Value& input);
// A text attribute that is one of `choices`. The first is the default.
std::string choice_of(Operation& node, std::string_view name,
                      std::initializer_list<std::string_view> choices);

// The shape of `length` values that lie along one axis of `x`, and broadcast over the others.
Shape shape_along(const Value& x, int64_t axis, int64_t length);

// One of the reductions of ops.md, which keeps its axes.
Value reduced_over(const std::string& reduction, const Value& x, const Shape& axes);
// Adds a border of `fill`, which has one element, on one axis. A negative count cuts instead.
Value with_border(const Value& x, int64_t axis, int64_t before, int64_t after, const Value& fill);
// [batch, tokens, heads * width] as [batch, heads, tokens, width], and back.
Value split_heads(const Value& x, int64_t heads);
Value join_heads(const Value& x);

}  // namespace onnx_model
