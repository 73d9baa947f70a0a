#include "plugins/backends/ops/normalize.hpp"

#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// `scale` and `shift` have one value for each column, or are absent. The result has x's shape.
Value normalize_rows(Builder& builder, Value x, int64_t columns, Value scale, Value shift,
                     bool centered, double epsilon) {
  const Shape shape = builder.shape(x);
  const int64_t rows = pb::element_count(shape) / columns;
  const auto flat = [&](Value weight) {
    return weight ? reshape(builder, weight, {columns}) : weight;
  };
  const ValueType statistic{{rows, 1}, builder.formats.exact};
  const Values results = builder.add(
      "normalize", {reshape(builder, x, {rows, columns}), flat(scale), flat(shift)},
      Attributes().set("centered", centered).set("epsilon", epsilon),
      {{{rows, columns}, builder.formats.compute}, centered ? statistic : ValueType{}, statistic});
  return reshape(builder, results[0], shape);
}

// An operand that is absent leaves the value as it is.
Value combined(Builder& builder, Function function, Value x, Value other) {
  return other ? apply(builder, function, {x, other}) : x;
}

Values expand_normalize(Builder& builder, const Node& node) {
  using enum Function;
  const Value center =
      node.attributes.boolean("centered") ? mean(builder, node.inputs[0], {1}) : Value{};
  const Value x = combined(builder, subtract, node.inputs[0], center);
  const Value variance = mean(builder, apply(builder, multiply, {x, x}), {1});
  const Value epsilon = scalar(builder, node.attributes.real("epsilon"));
  const Value inverse = apply(builder, rsqrt, {apply(builder, add, {variance, epsilon})});
  const Value scaled =
      combined(builder, multiply, apply(builder, multiply, {x, inverse}), node.inputs[1]);
  return {combined(builder, add, scaled, node.inputs[2]), center, inverse};
}

// The inputs are x, scale, mean, inverse_deviation, dy and the addend.
Values expand_normalize_gradient(Builder& builder, const Node& node) {
  using enum Function;
  const auto of = [&](Function function, Value a, Value b) {
    return combined(builder, function, a, b);
  };
  const Value center = node.inputs[2];
  const Value inverse = node.inputs[3];
  const Value dy = node.inputs[4];
  const Value normal = of(multiply, of(subtract, node.inputs[0], center), inverse);
  const Value scaled = of(multiply, dy, node.inputs[1]);
  const Value along = of(multiply, normal, mean(builder, of(multiply, scaled, normal), {1}));
  const Value across = center ? mean(builder, scaled, {1}) : Value{};
  const Shape columns{builder.shape(dy)[1]};
  const Value dx = of(multiply, of(subtract, of(subtract, scaled, across), along), inverse);
  const Value addend = node.inputs[5];
  return {addend ? of(add, dx, reshape(builder, addend, builder.shape(dx))) : dx,
          sum_to_shape(builder, of(multiply, dy, normal), columns),
          sum_to_shape(builder, dy, columns)};
}

void normalize_backward(Backward& back) {
  const Value x = back.input(0);
  const ValueType columns{{back.shape(x)[1]}, pb::float32};
  const Value center = back.node().results[1] ? back.result(1) : Value{};
  const Values gradients = back.add(
      "normalize_gradient", {x, back.input(1), center, back.result(2), back.gradient(), {}}, {},
      {{back.shape(x), back.formats.compute},
       back.wants(1) ? columns : ValueType{},
       back.wants(2) ? columns : ValueType{}});
  for (size_t i = 0; i < gradients.size(); ++i) {
    back.give(i, gradients[i]);
  }
}

// The scale and the shift, each of which is absent if the layer has none.
std::pair<Value, Value> define_affine(Definition& definition, const Shape& shape, bool usually,
                                      bool may_shift) {
  if (!definition.input(1) && !definition.boolean("affine", usually)) {
    return {};
  }
  const Value scale =
      definition.weight(1, {"weight", shape, definition.init("weight", pb::constant(1))});
  if (!may_shift || (!definition.input(2) && !definition.boolean("bias", !definition.input(1)))) {
    return {scale, {}};
  }
  return {scale, definition.weight(2, {"bias", shape, definition.init("bias", pb::constant(0))})};
}

Values define_last_axes_norm(Definition& definition, bool centered) {
  definition.expect_inputs(1, centered ? 3 : 2);
  const Value x = definition.input(0);
  const Shape shape = definition.shape(x);
  const int64_t rank = definition.has("rank") ? definition.positive("rank") : 1;
  if (rank > std::ssize(shape)) {
    throw pb::Error(std::format("its input {} has fewer than {} axes", pb::to_string(shape), rank));
  }
  const Shape last(shape.end() - rank, shape.end());
  const auto [scale, shift] = define_affine(definition, last, true, centered);
  return {normalize_rows(definition, x, pb::element_count(last), scale, shift, centered,
                         definition.real("epsilon", centered ? 1e-5 : 1e-6, 0, 1))};
}

Values define_channel_norm(Definition& definition, bool in_groups) {
  definition.expect_inputs(1, 3);
  const Value x = definition.input(0);
  const Shape shape = definition.shape(x);
  if (shape.size() < (in_groups ? 2 : 3)) {
    throw pb::Error("its input is " + pb::to_string(shape) + ", but it needs a batch, channels" +
                    (in_groups ? " and any other axes" : " and spatial axes"));
  }
  const int64_t groups = in_groups ? definition.positive("groups") : shape[1];
  if (shape[1] % groups != 0) {
    throw pb::Error(std::format("{} groups do not divide the channels of its input {}", groups,
                                pb::to_string(shape)));
  }
  const auto [scale, shift] = define_affine(definition, {shape[1]}, in_groups, true);
  Value y = normalize_rows(definition, x, pb::element_count(shape) / shape[0] / groups, {}, {},
                           true, definition.real("epsilon", 1e-5, 0, 1));
  Shape channels(shape.size() - 1, 1);
  channels[0] = shape[1];
  for (const auto& [function, weight] :
       {std::pair(Function::multiply, scale), std::pair(Function::add, shift)}) {
    y = weight ? apply(definition, function, {y, reshape(definition, weight, channels)}) : y;
  }
  return {y};
}

std::vector<Op> normalize_ops() {
  return {
      {.name = "normalize",
       .expand = expand_normalize,
       .backward = normalize_backward,
       .place =
           [](Placement& to) {
             to.emit({to.dense(0, to.formats.compute), to.dense(1, pb::float32),
                      to.dense(2, pb::float32)},
                     {to.result(0), to.result(1), to.result(2)});
           },
       .first_optional_result = 1,
       .result_names = {"the result", "the mean", "the inverse deviation"}},
      {.name = "normalize_gradient",
       .expand = expand_normalize_gradient,
       .place =
           [](Placement& to) {
             const Tensor dy = to.dense(4, to.formats.compute);
             const Tensor addend = to.dense(5, to.formats.compute);
             to.emit({to.dense(0, to.formats.compute), to.dense(1, pb::float32), to.view(2),
                      to.view(3), dy, addend ? addend.reshaped(dy.shape) : addend},
                     {to.result(0), to.result(1), to.result(2)}, {4});
           },
       .result_names = {"the input's gradient", "the scale's gradient", "the shift's gradient"},
       // Each row and each column costs a pass over it.
       .samples = [](const Operands& /*operands*/, size_t /*result*/,
                     const Sampler& usual) { return usual({0}); }},
      {"layer_norm",
       [](Definition& definition) { return define_last_axes_norm(definition, true); }},
      {"rms_norm", [](Definition& definition) { return define_last_axes_norm(definition, false); }},
      {"group_norm", [](Definition& definition) { return define_channel_norm(definition, true); }},
      {"instance_norm",
       [](Definition& definition) { return define_channel_norm(definition, false); }},
  };
}

const Registration normalize_registration(normalize_ops);

}  // namespace

Normalize Normalize::of(const Call& call) {
  return {call.attributes.boolean("centered"),
          call.attributes.real("epsilon"),
          call.inputs[0],
          call.inputs[1],
          call.inputs[2],
          call.results[0],
          call.results[1],
          call.results[2]};
}

NormalizeBackward NormalizeBackward::of(const Call& call) {
  const Tensors& in = call.inputs;
  return {in[0],           in[1],           in[2],           in[3], in[4],
          call.results[0], call.results[1], call.results[2], in[5]};
}

}  // namespace engine
