// Concat copies each part into a view of its result.
#include <algorithm>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Values define_concat(Definition& definition) {
  if (definition.inputs.empty()) {
    throw pb::Error("it takes one or more inputs");
  }
  const size_t axis = definition.axis("axis", 1);
  const Shape first = definition.shape(definition.input(0));
  for (size_t i = 1; i < definition.inputs.size(); ++i) {
    const Shape& part = definition.shape(definition.input(i));
    Shape wanted = first;
    wanted[axis] = axis < part.size() ? part[axis] : 0;
    if (part != wanted) {
      throw pb::Error("its inputs may differ only " +
                      (axis == 1 ? "in their channels" : "on axis " + std::to_string(axis)) +
                      ", but they are " + pb::to_string(first) + " and " + pb::to_string(part));
    }
  }
  return {concat(definition, definition.inputs, axis)};
}

Meaning concat_meaning(const Operands& operands) {
  const Shape& shape = operands.results[0].shape;
  const int64_t axis = operands.attributes.integer("axis");
  const int64_t inner = row_major_strides(shape)[axis];
  std::vector<int64_t> starts{0};  // of each part, within one run of them all
  for (const Operand& part : operands.inputs) {
    starts.push_back(starts.back() + part.shape[axis] * inner);
  }
  return [&operands, starts](size_t /*result*/, int64_t index) {
    const int64_t place = index % starts.back();
    const auto part = std::ranges::upper_bound(starts, place) - starts.begin() - 1;
    const int64_t length = starts[part + 1] - starts[part];
    return operands.inputs[part][index / starts.back() * length + place - starts[part]];
  };
}

void concat_backward(Backward& back) {
  const auto axis = static_cast<size_t>(back.node().attributes.integer("axis"));
  int64_t first = 0;
  for (size_t i = 0; i < back.node().inputs.size(); ++i) {
    const int64_t length = back.shape(back.input(i))[axis];
    back.give(i, slice(back, back.gradient(), axis, first, length));
    first += length;
  }
}

void place_concat(Placement& to) {
  const size_t parts = to.node().inputs.size();
  // Laid out as the part with the most values is.
  Tensor largest = to.peek(0);
  for (size_t i = 1; i < parts; ++i) {
    largest = to.peek(i).span() > largest.span() ? to.peek(i) : largest;
  }
  const bool last = largest.shape.size() > 2 && largest.memory_order().back() == 1;
  const Tensor whole = to.result(0, last ? Layout::channels_last : Layout::planar);
  const Shape strides = whole.strides();
  const int64_t axis = to.node().attributes.integer("axis");
  int64_t first = 0;
  for (size_t i = 0; i < parts; ++i) {
    const Shape shape = to.peek(i).shape;
    to.copy(i, whole.viewed(shape, strides, first * strides[axis]));
    first += shape[axis];
  }
}

Op concat_op() {
  return {.name = "concat",
          .define = define_concat,
          .meaning = concat_meaning,
          .backward = concat_backward,
          .place = place_concat,
          .needs_kernel = false};
}

const Registration concat_registration(concat_op);

}  // namespace

Value concat(Builder& builder, const Values& parts, size_t axis) {
  if (parts.size() == 1) {
    return parts[0];
  }
  ValueType whole = builder.graph.type_of(parts[0]);
  for (size_t i = 1; i < parts.size(); ++i) {
    whole.shape[axis] += builder.shape(parts[i])[axis];
    if (const PbType type = builder.type(parts[i]); type != whole.type) {
      whole.type = is_real(type) || is_real(whole.type) ? builder.formats.compute : pb::int64;
    }
  }
  return builder.add_one("concat", parts, Attributes().set("axis", axis), whole);
}

}  // namespace engine
