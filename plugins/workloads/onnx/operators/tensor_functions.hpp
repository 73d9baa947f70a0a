// What the translations of several operators are made of. All take tensors with no elements.
#pragma once

#include "plugins/workloads/onnx/value.hpp"

namespace onnx_model {

// A scalar of the same kind as `x`.
Value number_like(const Value& x, double number);
// first, first + step and so on, as a tensor of one axis.
Value progression(Builder& builder, int64_t count, double first = 0, double step = 1,
                  Kind kind = Kind::integer);
// The same from 0 for one axis of a shape, so that it broadcasts to that shape.
Value places_along(Builder& builder, const Shape& shape, int64_t axis, double step = 1);

// The axes from `first` up to `end`.
Shape axis_range(int64_t first, int64_t end);
// Whether each of `rank` axes is among these, which may count from the end but not repeat.
std::vector<bool> marked_axes(const Shape& axes, int64_t rank);
// The number of elements on the axes from `first` up to `end`.
int64_t count_between(const Shape& shape, int64_t first, int64_t end);
// The one element of a value that must be known.
int64_t known_integer(const Value& value, const std::string& what);
// A tensor of one element, with no axes.
Value as_scalar(const Value& value);

Value moved_axis(const Value& x, int64_t from, int64_t to);
// With a new axis of length 1, whose place may count from the end of the result's axes.
Value with_axis(const Value& x, int64_t axis);
// The part at one place of an axis, which the result lacks.
Value part_at(const Value& x, int64_t axis, int64_t place);
// The parts, of one shape, side by side on a new axis.
Value stacked(const Values& parts, int64_t axis);
Value reversed(const Value& x, int64_t axis);

// As Gather. Indices that are known, and evenly spaced, give a view.
Value gathered(const Value& x, const Value& indices, int64_t axis);
// As GatherElements.
Value gathered_elements(const Value& x, const Value& indices, int64_t axis);

}  // namespace onnx_model
