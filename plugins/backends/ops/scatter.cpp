#include "plugins/backends/ops/scatter.hpp"

#include <format>
#include <numeric>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Function combination_of(const Attributes& attributes) {
  const std::string name = attributes.text("combine");
  for (const Function each :
       {Function::add, Function::multiply, Function::maximum, Function::minimum}) {
    if (name == name_of(each)) {
      return each;
    }
  }
  if (name != "none") {
    throw pb::Error("'combine' must be none, add, multiply, maximum or minimum, not '" + name +
                    "'");
  }
  return Function::none;
}

Value add_scatter(Builder& builder, Function combine, Value x, Value indices, Value updates) {
  const bool reals = is_real(builder.type(x)) || is_real(builder.type(updates));
  return builder.add_one("scatter", {x, indices, updates},
                         Attributes().set("combine", name_of(combine)),
                         {builder.shape(x), reals ? builder.formats.exact : pb::int64});
}

Meaning combining_meaning(const Operands& operands) {
  const Shape& shape = operands.results[0].shape;
  std::multimap<int64_t, int64_t> sources;
  for (int64_t i = 0; i < operands.inputs[1].shape[0]; ++i) {
    sources.emplace(checked_index(static_cast<int64_t>(operands.inputs[1][i].value), shape[0]), i);
  }
  return [&operands, sources, width = shape[1], combine = combination_of(operands.attributes)](
             size_t /*result*/, int64_t index) {
    Estimate held = operands.inputs[0][index];
    for (auto [each, end] = sources.equal_range(index / width); each != end; ++each) {
      const Estimate update = operands.inputs[2][each->second * width + index % width];
      held = combine == Function::none ? update : estimate({combine}, {held, update});
    }
    return is_real(operands.results[0].type) ? held : Estimate{held.value};
  };
}

// Most rows may be left as they were, so each sample is also taken in a row that is not.
std::vector<int64_t> written_samples(const Operands& operands, size_t /*result*/,
                                     const Sampler& usual) {
  const Shape& shape = operands.results[0].shape;
  const Operand& indices = operands.inputs[1];
  std::vector<int64_t> samples = usual({});
  for (int64_t i = 0, count = std::ssize(samples); i < count; ++i) {
    const int64_t source = (indices.shape[0] - 1) * i / std::max<int64_t>(count - 1, 1);
    const int64_t row = checked_index(static_cast<int64_t>(indices[source].value), shape[0]);
    samples.push_back(row * shape[1] + samples[i] % shape[1]);
  }
  return samples;
}

void scatter_backward(Backward& back) {
  using enum Function;
  const Value x = back.input(0);
  const Value indices = back.input(1);
  const Value updates = back.input(2);
  const Value dy = back.gradient();
  const Value zero = scalar(back, 0);
  const auto of = [&](Function each, const Values& values) { return apply(back, each, values); };
  const auto into = [&](Function combine, Value held, Value rows) {
    return add_scatter(back, combine, held, indices, rows);
  };
  const auto picked = [&](Value rows) { return gather(back, rows, indices, 0); };
  switch (combination_of(back.node().attributes)) {
    case none: {
      // Only the last update of a row is seen.
      const int64_t count = back.shape(indices)[0];
      std::vector<double> numbers(count);
      std::iota(numbers.begin(), numbers.end(), 0);
      const Value order = engine::constant(back, {count, 1}, std::move(numbers), pb::int64);
      const Value last = into(none, filled_like(back, order, 0, back.shape(x)[0], 0), order);
      back.give(0, into(none, dy, broadcast(back, zero, back.shape(updates))));
      back.give(2, of(where, {of(equal, {picked(last), order}), picked(dy), zero}));
      break;
    }
    case add:
      back.give(0, dy);
      back.give(2, picked(dy));
      break;
    case multiply: {
      // The product of the other factors, with no division by one that is 0.
      const Value is_zero = of(equal, {updates, zero});
      const Value factors = of(where, {is_zero, scalar(back, 1), updates});
      const Value zeros = into(add, broadcast(back, zero, back.shape(x)), is_zero);
      const Value others =
          of(divide, {picked(into(multiply, of(multiply, {x, dy}), factors)), factors});
      back.give(0, into(multiply, dy, updates));
      back.give(2, of(where, {of(equal, {picked(zeros), is_zero}), others, zero}));
      break;
    }
    default: {
      // Equal extremes share the gradient.
      const Value stays = of(equal, {x, back.result()});
      const Value wins = of(equal, {updates, picked(back.result())});
      const Value share = of(divide, {dy, into(add, stays, wins)});
      back.give(0, of(multiply, {stays, share}));
      back.give(2, of(multiply, {wins, picked(share)}));
    }
  }
}

Values define_scatter(Definition& definition) {
  definition.expect_inputs(3);
  const Value x = definition.input(0);
  const Value updates = definition.input(2);
  const Shape shape = definition.shape(x);
  if (shape.empty()) {
    throw pb::Error("its input must have at least one axis");
  }
  const Value indices = checked_indices(definition, 1, shape[0]);
  Shape wanted = definition.shape(indices);
  const int64_t count = pb::element_count(wanted);
  wanted.insert(wanted.end(), shape.begin() + 1, shape.end());
  if (definition.shape(updates) != wanted) {
    throw pb::Error(std::format("its updates are {}, but its input {} and its indices need {}",
                                pb::to_string(definition.shape(updates)), pb::to_string(shape),
                                pb::to_string(wanted)));
  }
  const Function combine = combination_of(
      Attributes().set("combine", definition.has("combine") ? definition.text("combine") : "none"));
  const int64_t width = pb::element_count(shape) / shape[0];
  const Value rows = reshape(definition, x, {shape[0], width});
  const Value list = reshape(definition, indices, {count});
  const Value y =
      add_scatter(definition, combine, rows, list, reshape(definition, updates, {count, width}));
  return {reshape(definition, y, shape)};
}

void place_scatter(Placement& to) {
  const PbType type = to.node().results[0].type;
  to.emit({to.dense(0, type), to.dense(1, pb::int64), to.dense(2, type)}, {to.result(0)}, {0});
}

Op scatter_op() {
  return {.name = "scatter",
          .define = define_scatter,
          .meaning = combining_meaning,
          .backward = scatter_backward,
          .place = place_scatter,
          .samples = written_samples,
          .ranges = [](const Call& call, std::vector<Range>& ranges) {
            ranges[1] = {0, static_cast<double>(call.results[0].shape[0])};
          }};
}

const Registration scatter_registration(scatter_op);

}  // namespace

Scatter Scatter::of(const Call& call) {
  return {combination_of(call.attributes), call.inputs[0], call.inputs[1], call.inputs[2],
          call.results[0]};
}

}  // namespace engine
