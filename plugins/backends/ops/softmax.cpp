#include "plugins/backends/ops/softmax.hpp"

#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// It is kept finite for a row of minus infinity.
Value finite_maximum(Builder& builder, Value x, size_t axis) {
  const Value largest = maximum(builder, stop_gradient(builder, x), {axis});
  const Value lowest = scalar(builder, std::numeric_limits<float>::lowest());
  return apply(builder, Function::maximum, {largest, lowest});
}

Value below_maximum(Builder& builder, Value x, size_t axis) {
  return apply(builder, Function::subtract, {x, finite_maximum(builder, x, axis)});
}

// Any other row's sum is at least 1.
Values expand_softmax(Builder& builder, const Node& node) {
  const Value powers = apply(builder, Function::exp, {below_maximum(builder, node.inputs[0], 1)});
  const Value total =
      apply(builder, Function::maximum, {sum(builder, powers, {1}), scalar(builder, 0.5)});
  return {apply(builder, Function::divide, {powers, total})};
}

Values expand_softmax_gradient(Builder& builder, const Node& node) {
  const Value y = node.inputs[0];
  const Value dy = node.inputs[1];
  const Value expected = sum(builder, apply(builder, Function::multiply, {y, dy}), {1});
  return {
      apply(builder, Function::multiply, {y, apply(builder, Function::subtract, {dy, expected})})};
}

Values define_softmax(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const size_t axis = definition.axis("axis", -1);
  const size_t last = definition.rank(x) - 1;
  return {
      swap_axes(definition, softmax(definition, swap_axes(definition, x, axis, last)), axis, last)};
}

Values define_log_softmax(Definition& definition) {
  definition.expect_inputs(1);
  const size_t axis = definition.axis("axis", -1);
  const Value x = below_maximum(definition, definition.input(0), axis);
  const Value total = sum(definition, apply(definition, Function::exp, {x}), {axis});
  return {apply(definition, Function::subtract, {x, apply(definition, Function::log, {total})})};
}

// Each row costs a pass over it, and its largest value shows an error best.
std::vector<int64_t> softmax_samples(const Operands& operands, size_t /*result*/,
                                     const Sampler& usual) {
  const Operand& x = operands.inputs[0];
  const int64_t columns = x.shape[1];
  std::vector<int64_t> samples = columns > 4096 ? usual({0}) : usual({});
  std::set<int64_t> rows;
  for (const int64_t sample : samples) {
    rows.insert(sample / columns);
  }
  for (const int64_t row : rows) {
    int64_t& best = samples.emplace_back(row * columns);
    for (int64_t i = best + 1; i < (row + 1) * columns; ++i) {
      best = x[i].value > x[best].value ? i : best;
    }
  }
  return samples;
}

std::vector<Op> softmax_ops() {
  return {
      {.name = "softmax",
       .define = define_softmax,
       .expand = expand_softmax,
       .backward =
           [](Backward& back) {
             back.give(0, back.add_one("softmax_gradient", {back.result(), back.gradient()}, {},
                                       back.node().results[0]));
           },
       .place =
           [](Placement& to) { to.emit({to.dense(0, to.formats.compute)}, {to.result(0)}, {0}); },
       .samples = softmax_samples},
      {.name = "softmax_gradient",
       .expand = expand_softmax_gradient,
       .place =
           [](Placement& to) {
             to.emit({to.dense(0, to.formats.compute), to.dense(1, to.formats.compute)},
                     {to.result(0)}, {1});
           },
       .result_names = {"the input's gradient"},
       .samples = softmax_samples},
      {.name = "log_softmax", .define = define_log_softmax},
  };
}

const Registration softmax_registration(softmax_ops);

}  // namespace

Softmax Softmax::of(const Call& call) {
  return {call.inputs[0], call.results[0]};
}

SoftmaxBackward SoftmaxBackward::of(const Call& call) {
  return {call.inputs[0], call.inputs[1], call.results[0]};
}

Value softmax(Builder& builder, Value x) {
  const Shape shape = builder.shape(x);
  const Shape rows{pb::element_count(shape) / shape.back(), shape.back()};
  const Value y =
      builder.add_one("softmax", {reshape(builder, x, rows)}, {}, {rows, builder.formats.compute});
  return reshape(builder, y, shape);
}

Value log_denominator(Builder& builder, Value x) {
  using enum Function;
  const size_t last = builder.rank(x) - 1;
  const Value largest = finite_maximum(builder, x, last);
  const Value powers = apply(builder, exp, {apply(builder, subtract, {x, largest})});
  const Value total = sum(builder, powers, {last});
  const Value zero = scalar(builder, 0);
  return apply(builder, where,
               {apply(builder, equal, {total, zero}), zero,
                apply(builder, add, {largest, apply(builder, log, {total})})});
}

}  // namespace engine
