// Pad.
#include <algorithm>
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"
#include "plugins/workloads/onnx/operators/window.hpp"

namespace onnx_model {
namespace {

// The `count` places from `first`, which lie outside the axis, as copies of places inside.
Value copied_border(const Value& x, int64_t axis, int64_t first, int64_t count,
                    const std::string& mode) {
  const int64_t length = x.shape[axis];
  if (count <= 0) {
    return slice(x, axis, 0, 0);
  }
  if (length == 0) {
    throw pb::Error(std::format("axis {} has no values to pad it with", axis));
  }
  if (mode == "edge" || length == 1) {
    Shape shape = x.shape;
    shape[axis] = count;
    const int64_t edge = first < 0 ? 0 : length - 1;
    return broadcast(slice(x, axis, edge, edge + 1), shape);
  }
  x.builder->count_constants(count);
  const int64_t period = mode == "wrap" ? length : 2 * length - 2;
  Shape indices = axis_range(first, first + count);
  for (int64_t& index : indices) {
    index = (index % period + period) % period;
    index = index < length ? index : period - index;
  }
  return x.builder->op("gather", {x, x.builder->integers(indices)}, pb::Spec().axis(axis));
}

Value padding_fill(Operation& node) {
  const Kind kind = node.input(0).kind;
  const Value given = node.optional_input(2);
  if (!given || given.is_empty()) {
    return node.builder.scalar(node.real("value", 0), kind);
  }
  if (given.count() != 1) {
    throw pb::Error("its constant_value " + pb::to_string(given.shape) + " must be one number");
  }
  // A convolution takes over a border only if it can see that this is 0.
  const std::optional<double> number = kind == Kind::real ? known_scalar(given) : std::nullopt;
  return number ? node.builder.scalar(*number) : cast(given, kind);
}

Values pad_tensor(Operation& node) {
  Value x = node.input(0);
  const std::string mode = choice_of(node, "mode", {"constant", "reflect", "edge", "wrap"});
  const Shape axes = node.integers_from("axes", 3).value_or(axis_range(0, x.rank()));
  const Shape pads = checked_lengths(node.integers_from("pads", 1).value_or(Shape{}),
                                     2 * axes.size(), -INT32_MAX, "its pads");
  const Value fill = padding_fill(node);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = x.axis(axes[i]);
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    if (x.shape[axis] + before + after < 0) {
      throw pb::Error(
          std::format("its pads cut more than the {} values of axis {}", x.shape[axis], axis));
    }
    if (mode == "constant") {
      x = with_border(x, axis, before, after, fill);
      continue;
    }
    x = with_border(x, axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), fill);
    x = concat({copied_border(x, axis, -before, before, mode), x,
                copied_border(x, axis, x.shape[axis], after, mode)},
               axis);
  }
  return {x};
}

Operators padding_operators() {
  return {{"Pad", pad_tensor}};
}

const Registration padding_registration(padding_operators);

}  // namespace
}  // namespace onnx_model
