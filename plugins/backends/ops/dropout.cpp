#include "plugins/backends/ops/dropout.hpp"

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

Values define_dropout(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const Attributes attributes = read_dropout(definition, "rate", 0.5, definition.shape(x));
  return {dropout(definition, x, attributes)};
}

Meaning dropout_meaning(const Operands& operands) {
  const Attributes& attributes = operands.attributes;
  return [&x = operands.inputs[0], random = dropout_random(attributes).fork(operands.state.step),
          rate = attributes.real("rate"),
          first = attributes.integer("first_index")](size_t /*result*/, int64_t index) {
    const double factor = random.uniform(first + index) >= rate ? 1 / (1 - rate) : 0;
    const Estimate given = factor > 0 ? x[index] : Estimate{};
    return Estimate{factor * given.value,
                    factor * (given.tolerance + few_units * std::abs(given.value))};
  };
}

void place_dropout(Placement& to) {
  const Layout layout = to.peek(0).is_in(to.formats.layout) ? to.formats.layout : Layout::planar;
  to.emit({to.dense(0, to.formats.compute, layout)}, {to.result(0, layout)}, {0});
}

Op dropout_op() {
  return {.name = "dropout",
          .define = define_dropout,
          .meaning = dropout_meaning,
          .backward =
              [](Backward& back) {
                back.give(0, back.add_one("dropout", {back.gradient()}, back.node().attributes,
                                          back.node().results[0]));
              },
          .for_inference = [](Node& node) { node.op = &op_named("stop_gradient"); },
          .place = place_dropout};
}

const Registration dropout_registration(dropout_op);

}  // namespace

Dropout Dropout::of(const Call& call) {
  return {static_cast<float>(call.attributes.real("rate")), dropout_random(call.attributes),
          call.attributes.integer("first_index"), call.inputs[0], call.results[0]};
}

Attributes read_dropout(Definition& definition, const std::string& name, double usual_rate,
                        const Shape& shape) {
  const auto rate = static_cast<float>(definition.real(name, usual_rate, 0, 1));
  if (rate == 1) {
    throw pb::Error("a '" + name + "' of 1 would drop everything");
  }
  if (rate == 0) {
    return {};
  }
  const PbContext& context = *definition.request.context;
  return Attributes()
      .set("rate", double{rate})
      .set("seed", context.seed)
      .set("stream", definition.layer)
      .set("first_index", context.replica * pb::element_count(shape));
}

Attributes without_dropout(const Attributes& attributes) {
  Attributes rest;
  for (const auto& [name, value] : attributes.all()) {
    if (name != "rate" && name != "seed" && name != "stream" && name != "first_index") {
      rest.set(name, value);
    }
  }
  return rest;
}

pb::Random dropout_random(const Attributes& attributes) {
  return pb::Random(static_cast<uint64_t>(attributes.integer("seed")))
      .fork("dropout")
      .fork(attributes.text("stream"));
}

Value dropout(Builder& builder, Value x, const Attributes& attributes) {
  if (!attributes.has("rate")) {
    return x;
  }
  return builder.add_one("dropout", {x}, attributes, {builder.shape(x), builder.formats.compute});
}

}  // namespace engine
