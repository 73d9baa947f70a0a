// Operators whose results follow from attributes and shapes, and those that pass a value on.
#include <algorithm>
#include <cmath>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

Values constant_operator(Operation& op) {
  Builder& builder = op.builder;
  if (op.has("value_float")) {
    return {builder.scalar(op.real("value_float"))};
  }
  if (op.has("value_floats")) {
    const std::vector<double> values = op.reals("value_floats");
    return {builder.constant({std::ssize(values)}, values)};
  }
  if (op.has("value_int")) {
    return {builder.scalar(static_cast<double>(op.integer("value_int")), Kind::integer)};
  }
  if (op.has("value_ints")) {
    return {builder.integers(op.integers("value_ints"))};
  }
  if (!op.has("value")) {
    op.refuse_unread();
  }
  return {op.tensor("value")};
}

Values constant_of_shape(Operation& op) {
  const Value value = op.has("value") ? as_scalar(op.tensor("value")) : op.builder.scalar(0);
  return {broadcast(value, known_integers(op.input(0), "the shape"))};
}

Values shape_operator(Operation& op) {
  const Value& x = op.input(0);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t given = op.integer(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + x.rank() : given, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", x.rank()));
  return {op.builder.integers({x.shape.begin() + start, x.shape.begin() + end})};
}

Values range_operator(Operation& op) {
  const double start = known_reals(as_scalar(op.input(0)), "its start")[0];
  const double limit = known_reals(as_scalar(op.input(1)), "its limit")[0];
  const double step = known_reals(as_scalar(op.input(2)), "its step")[0];
  op.ignore("stash_type");  // the precision of a sum that is in fp64 here
  const double count = std::ceil((limit - start) / step);
  if (!std::isfinite(count)) {
    throw pb::Error("its bounds must be finite, and its step not 0");
  }
  return {progression(op.builder, static_cast<int64_t>(std::clamp(count, 0.0, 0x1p62)), start, step,
                      op.input(0).kind)};
}

// For each place in the last two axes, how far it lies to the right of the main diagonal.
Value diagonals_of(const Value& x) {
  if (x.rank() < 2) {
    throw pb::Error("its input must have at least two axes");
  }
  return places_along(*x.builder, x.shape, -1) - places_along(*x.builder, x.shape, -2);
}

Values eye_like(Operation& op) {
  const Value& x = op.input(0);
  const Value diagonal = op.builder.scalar(static_cast<double>(op.integer("k", 0)), Kind::integer);
  const Value ones = broadcast(apply("equal", {diagonals_of(x), diagonal}), x.shape);
  return {cast(ones, op.has("dtype") ? kind_of_type(op.integer("dtype")) : x.kind)};
}

Values triangle(Operation& op) {
  const Value& x = op.input(0);
  const Value given = op.optional_input(1);
  const Value diagonal = given ? as_scalar(given) : op.builder.scalar(0, Kind::integer);
  const Value kept =
      apply(op.flag("upper", true) ? "greater_equal" : "less_equal", {diagonals_of(x), diagonal});
  return {apply("where", {kept, x, number_like(x, 0)})};
}

// The two attributes concern only floats of 8 bits.
Values converted_to(Operation& op, Kind kind) {
  op.ignore("saturate");
  op.ignore("round_mode");
  return {cast(op.input(0), kind)};
}

Values identity(Operation& op) {
  return {!op.inputs.empty() && op.inputs[0].sequence ? op.inputs[0] : op.input(0)};
}

Operators constant_operators() {
  return {
      {"Cast", [](Operation& op) { return converted_to(op, kind_of_type(op.integer("to"))); }},
      {"CastLike", [](Operation& op) { return converted_to(op, op.input(1).kind); }},
      {"Constant", constant_operator},
      {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},
      {"Identity", identity},
      {"Range", range_operator},
      {"Shape", shape_operator},
      {"Size",
       [](Operation& op) {
         return Values{op.builder.scalar(static_cast<double>(op.input(0).count()), Kind::integer)};
       }},
      {"Trilu", triangle},
  };
}

const Registration constants_registration(constant_operators);

}  // namespace
}  // namespace onnx_model
