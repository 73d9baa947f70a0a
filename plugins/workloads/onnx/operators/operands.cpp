#include "plugins/workloads/onnx/operators/operands.hpp"

#include <algorithm>
#include <format>

#include "core/base/text/printable.hpp"

namespace onnx_model {

void require_shape(const Value& value, const Shape& shape, const std::string& what) {
  if (value.shape != shape) {
    throw pb::Error(std::format("{} is {}, but must be {}", what, pb::to_string(value.shape),
                                pb::to_string(shape)));
  }
}

void require_rank(const Value& value, int64_t least, int64_t most, const std::string& what) {
  if (value.rank() < least || value.rank() > most) {
    const bool has_few = value.rank() < least;
    throw pb::Error(std::format(
        "{} is {}, but must have {}{} axes", what, pb::to_string(value.shape),
        least == most ? "" : (has_few ? "at least " : "at most "), has_few ? least : most));
  }
}

void require_elements(const Value& input) {
  if (input.is_empty()) {
    throw pb::Unsupported("its input " + pb::to_string(input.shape) + " has no elements");
  }
}

std::string choice_of(Operation& node, std::string_view name,
                      std::initializer_list<std::string_view> choices) {
  std::string given = node.text(name, std::string(*choices.begin()));
  if (std::ranges::find(choices, given) != choices.end()) {
    return given;
  }
  std::string all;
  for (const std::string_view each : choices) {
    all.append(all.empty() ? "" : ", ").append(each);
  }
  throw pb::Error(std::format("its attribute '{}' is {}, but must be one of {}", name,
                              plugbench::in_quotes(given), all));
}

Shape shape_along(const Value& x, int64_t axis, int64_t length) {
  Shape shape(x.rank() - x.axis(axis), 1);
  shape[0] = length;
  return shape;
}

Value reduced_over(const std::string& reduction, const Value& x, const Shape& axes) {
  return axes.empty() ? x : x.builder->op(reduction, {x}, pb::Spec().set("axes", axes).keep_axes());
}

Value with_border(const Value& x, int64_t axis, int64_t before, int64_t after, const Value& fill) {
  const int64_t length = x.shape[x.axis(axis)];
  const auto cut = [&](int64_t count) { return std::clamp<int64_t>(-count, 0, length); };
  // A cut may reach beyond the values, into the border on the other side.
  const auto border = [&](int64_t count, int64_t other) {
    Shape shape = x.shape;
    shape[x.axis(axis)] = std::max<int64_t>(count + std::min<int64_t>(other + length, 0), 0);
    return broadcast(as_scalar(fill), shape);
  };
  const Value kept = slice(x, axis, cut(before), std::max(length - cut(after), cut(before)));
  return concat({border(before, after), kept, border(after, before)}, axis);
}

Value split_heads(const Value& x, int64_t heads) {
  if (heads < 1 || x.shape[2] % heads != 0) {
    throw pb::Error(std::format("the last axis of {} does not split into {} heads",
                                pb::to_string(x.shape), heads));
  }
  return transpose(reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}), {0, 2, 1, 3});
}

Value join_heads(const Value& x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

}  // namespace onnx_model
