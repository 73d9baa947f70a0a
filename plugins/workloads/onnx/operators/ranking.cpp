// Operators that pick the largest values along an axis, sharply or softly.
#include <format>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

// The places of the `count` first values along an axis, whose place they take.
Value first_places(const Value& x, int64_t axis, int64_t count, bool largest) {
  Shape shape = x.shape;
  int64_t& length = shape[x.axis(axis)];
  if (count < 0 || count > length) {
    throw pb::Error(std::format("it cannot pick {} of {} values", count, length));
  }
  length = count;
  if (pb::element_count(shape) == 0) {
    return x.builder->constant(shape, {}, Kind::integer);
  }
  const Value keys = largest ? x : apply("negate", {x});
  // `argmax` is the faster, but would round integers.
  if (count == 1 && x.kind == Kind::real) {
    return x.builder->op("argmax", {keys}, pb::Spec().axis(axis).keep_axes());
  }
  const Value rows = moved_axis(keys, axis, -1);
  return moved_axis(x.builder->op("top_k", {rows}, pb::Spec().set("count", count)), -1, axis);
}

Values place_of_extreme(Operation& op, bool largest) {
  const Value& x = op.input(0);
  const int64_t axis = x.axis(op.integer("axis", 0));
  const Value places = op.flag("select_last_index")
                           ? static_cast<double>(x.shape[axis] - 1) -
                                 first_places(reversed(x, axis), axis, 1, largest)
                           : first_places(x, axis, 1, largest);
  return {op.flag("keepdims", true) ? places : part_at(places, axis, 0)};
}

Values top_k_operator(Operation& op) {
  const Value& x = op.input(0);
  const int64_t axis = op.integer("axis", -1);
  const int64_t count = op.has("k") ? op.integer("k") : known_integer(op.input(1), "its input 'K'");
  op.ignore("sorted");
  const Value places = first_places(x, axis, count, op.flag("largest", true));
  return {op.has_output(0) ? gathered_elements(x, places, axis) : Value{}, places};
}

Value hardmax_along(const Value& x, int64_t axis) {
  const Value winners = first_places(x, axis, 1, true);
  return cast(apply("equal", {winners, places_along(*x.builder, x.shape, axis)}), Kind::real);
}

// Before opset 13 these take all axes from `axis` on as one.
Translate along_an_axis(const std::string& function) {
  return [function](Operation& op) {
    const Value& x = op.input(0);
    const bool joins_axes = op.opset < 13;
    const int64_t axis = x.axis(op.integer("axis", joins_axes ? 1 : -1));
    if (x.is_empty()) {
      return Values{x};
    }
    Shape shape = x.shape;
    if (joins_axes) {
      shape.resize(axis);
      shape.push_back(count_between(x.shape, axis, x.rank()));
    }
    const Value rows = reshape(x, shape);
    const Value y = function == "hardmax" ? hardmax_along(rows, axis)
                                          : op.builder.op(function, {rows}, pb::Spec().axis(axis));
    return Values{reshape(y, x.shape)};
  };
}

Operators ranking_operators() {
  return {
      {"ArgMax", [](Operation& op) { return place_of_extreme(op, true); }},
      {"ArgMin", [](Operation& op) { return place_of_extreme(op, false); }},
      {"Hardmax", along_an_axis("hardmax")},
      {"LogSoftmax", along_an_axis("log_softmax")},
      {"Softmax", along_an_axis("softmax")},
      {"TopK", top_k_operator},
  };
}

const Registration ranking_registration(ranking_operators);

}  // namespace
}  // namespace onnx_model
