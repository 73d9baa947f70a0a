#include "plugins/backends/ops/cumulative_sum.hpp"

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Meaning cumulative_sum_meaning(const Operands& operands) {
  return [&operands, reverse = operands.attributes.boolean("reverse"),
          rows = std::map<int64_t, std::vector<Estimate>>()](size_t /*result*/,
                                                             int64_t index) mutable {
    const Operand& x = operands.inputs[0];
    const int64_t columns = x.shape[1];
    std::vector<Estimate>& sums = rows[index / columns];
    if (sums.empty()) {
      sums.resize(columns);
      Sum total;
      for (int64_t i = 0; i < columns; ++i) {
        const int64_t column = reverse ? columns - 1 - i : i;
        total.add(x[index - index % columns + column]);
        sums[column] = is_real(operands.results[0].type) ? total.in_fp32() : Estimate{total.value};
      }
    }
    return sums[index % columns];
  };
}

Values define_cumulative_sum(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  if (definition.rank(x) == 0) {
    throw pb::Error("its input must have at least one axis");
  }
  return {cumulative_sum(definition, x, definition.boolean("reverse", false))};
}

void cumulative_sum_backward(Backward& back) {
  back.give(0, cumulative_sum(back, back.gradient(), !back.node().attributes.boolean("reverse")));
}

Op cumulative_sum_op() {
  return {.name = "cumulative_sum",
          .define = define_cumulative_sum,
          .meaning = cumulative_sum_meaning,
          .backward = cumulative_sum_backward,
          .place = [](Placement& to) {
            to.emit({to.dense(0, to.node().results[0].type)}, {to.result(0)});
          }};
}

const Registration cumulative_sum_registration(cumulative_sum_op);

}  // namespace

CumulativeSum CumulativeSum::of(const Call& call) {
  return {call.attributes.boolean("reverse"), call.inputs[0], call.results[0]};
}

Value cumulative_sum(Builder& builder, Value x, bool reverse) {
  const Shape shape = builder.shape(x);
  const Shape rows{pb::element_count(shape) / shape.back(), shape.back()};
  const PbType type = is_real(builder.type(x)) ? builder.formats.exact : pb::int64;
  const Value sums = builder.add_one("cumulative_sum", {reshape(builder, x, rows)},
                                     Attributes().set("reverse", reverse), {rows, type});
  return reshape(builder, sums, shape);
}

}  // namespace engine
