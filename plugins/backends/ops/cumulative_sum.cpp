#include "plugins/backends/ops/cumulative_sum.hpp"

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Meaning cumulative_sum_meaning(const Operands& operands) {
  const Operand& x = operands.inputs[0];
  std::vector<double> sums(pb::element_count(x.shape));
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    sums[i] = x[i].value + (i % x.shape[1] == 0 ? 0 : sums[i - 1]);
  }
  return
      [sums = std::move(sums)](size_t /*result*/, int64_t index) { return Estimate{sums[index]}; };
}

Values define_cumulative_sum(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  if (is_real(definition.type(x)) || definition.rank(x) == 0) {
    throw pb::Error("its input must be integers or booleans, with at least one axis");
  }
  return {cumulative_sum(definition, x)};
}

Op cumulative_sum_op() {
  return {.name = "cumulative_sum",
          .define = define_cumulative_sum,
          .meaning = cumulative_sum_meaning,
          .place = [](Placement& to) { to.emit({to.dense(0, pb::int64)}, {to.result(0)}); }};
}

const Registration cumulative_sum_registration(cumulative_sum_op);

}  // namespace

CumulativeSum CumulativeSum::of(const Call& call) {
  return {call.inputs[0], call.results[0]};
}

Value cumulative_sum(Builder& builder, Value x) {
  const Shape shape = builder.shape(x);
  const Shape rows{pb::element_count(shape) / shape.back(), shape.back()};
  return reshape(
      builder,
      builder.add_one("cumulative_sum", {reshape(builder, x, rows)}, {}, {rows, pb::int64}), shape);
}

}  // namespace engine
