#include "plugins/backends/ops/batch_norm.hpp"

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

struct Moments {
  Estimate mean;
  Estimate variance;
};

// Calls body(index) for each element of one channel.
template <class Body>
void for_each_in_channel(const Extent& extent, int64_t channel, const Body& body) {
  for (int64_t sample = 0; sample < extent.batch; ++sample) {
    const int64_t first = (sample * extent.channels + channel) * extent.positions;
    for (int64_t index = first; index < first + extent.positions; ++index) {
      body(index);
    }
  }
}

Moments moments_of(const Operand& x, int64_t channel) {
  const Extent extent = x.extent();
  const auto count = static_cast<double>(extent.batch * extent.positions);
  Sum values;
  Sum squares;
  for_each_in_channel(extent, channel, [&](int64_t index) {
    const double value = x[index].value;
    values.add(value / count);
    squares.add(value * value / count);
  });
  // A kernel may take the variance as the difference of two large numbers, as this does.
  const Estimate mean = values.in_fp32();
  return {mean,
          {std::max(squares.value - mean.value * mean.value, 0.0),
           squares.in_fp32().tolerance + 2 * std::abs(mean.value) * mean.tolerance}};
}

Estimate moved_towards(double from, double share, Estimate to) {
  return {from + share * (to.value - from),
          share * to.tolerance + few_units * (std::abs(from) + std::abs(to.value))};
}

// The inputs are x, scale, shift, the running mean and variance, and the addend. The results are y,
// the batch's mean and variance, and the running values, in the memory of the old ones.
Meaning batch_norm_meaning(const Operands& operands) {
  const Extent extent = operands.inputs[0].extent();
  return [&operands, extent, epsilon = operands.attributes.real("epsilon"),
          momentum = operands.attributes.real("momentum"),
          activation = activation_of(operands.attributes),
          known = std::map<int64_t, Moments>()](size_t result, int64_t index) mutable {
    const std::vector<Operand>& inputs = operands.inputs;
    const int64_t channel = result > 0 ? index : index / extent.positions % extent.channels;
    const Moments running{inputs[3][channel], inputs[4][channel]};
    if (!known.contains(channel)) {
      known[channel] = operands.results[1] ? moments_of(inputs[0], channel) : running;
    }
    const auto [mean, variance] = known[channel];
    if (result > 0) {
      const auto count = static_cast<double>(extent.batch * extent.positions);
      const double unbias = count / (count - 1);
      return std::array{mean, variance, moved_towards(running.mean.value, momentum, mean),
                        moved_towards(running.variance.value, momentum,
                                      {variance.value * unbias, variance.tolerance * unbias})}
          .at(result - 1);
    }
    const double x = inputs[0][index].value;
    const double gain = inputs[1][channel].value / std::sqrt(variance.value + epsilon);
    const double shift = inputs[2][channel].value;
    const double centred = x - mean.value;
    const double slack = mean.tolerance + few_units * (std::abs(x) + std::abs(mean.value)) +
                         std::abs(centred) * variance.tolerance / (variance.value + epsilon);
    Estimate y{centred * gain + shift, slack * std::abs(gain) + few_units * std::abs(shift)};
    // The sum and the activation may be passes of their own, over values that were stored.
    const double unit = unit_of(operands.results[0].type);
    y.tolerance += unit * std::abs(y.value);
    if (inputs[5]) {
      y.value += inputs[5][index].value;
      y.tolerance += unit * std::abs(y.value) + few_units * std::abs(inputs[5][index].value);
    }
    return activated(activation, y);
  };
}

// The inputs are x, scale, mean, variance, dy and y. The results are dx, dscale, dshift and
// daddend.
Meaning batch_norm_gradient_meaning(const Operands& operands) {
  const Extent extent = operands.inputs[0].extent();
  return [&operands, extent, epsilon = operands.attributes.real("epsilon"),
          activation = activation_of(operands.attributes),
          known = std::map<int64_t, std::pair<Estimate, Estimate>>()](size_t result,
                                                                      int64_t index) mutable {
    const std::vector<Operand>& inputs = operands.inputs;
    // Where a slope rounds, a kernel may store the product before it goes on.
    const auto gradient = [&](int64_t at) {
      Estimate dy = times_slope(activation, inputs[5][at], inputs[4][at]);
      dy.tolerance += dy.tolerance > 0 ? unit_of(operands.results[0].type) * std::abs(dy.value) : 0;
      return dy;
    };
    if (result == 3) {
      return gradient(index);
    }
    const int64_t channel = result > 0 ? index : index / extent.positions % extent.channels;
    const double mean = inputs[2][channel].value;
    const double deviation = std::sqrt(inputs[3][channel].value + epsilon);
    if (!known.contains(channel)) {
      Sum shift;
      Sum scale;
      for_each_in_channel(extent, channel, [&](int64_t at) {
        const Estimate dy = gradient(at);
        shift.add(dy);
        scale.add_product(dy, {(inputs[0][at].value - mean) / deviation});
      });
      auto& [dshift, dscale] = known[channel] = {shift.in_fp32(), scale.in_fp32()};
      dscale.tolerance += dshift.tolerance * std::abs(mean) / deviation;
    }
    const auto [dshift, dscale] = known[channel];
    if (result > 0) {
      return result == 1 ? dscale : dshift;
    }
    const auto count = static_cast<double>(extent.batch * extent.positions);
    const double x = inputs[0][index].value;
    const Estimate dy = gradient(index);
    const double gain = inputs[1][channel].value / deviation;
    const double reach = (std::abs(x) + std::abs(mean)) / deviation;
    const double slack = dy.tolerance + few_units * std::abs(dy.value) +
                         (dshift.tolerance + reach * dscale.tolerance) / count;
    return Estimate{
        gain * (dy.value - (dshift.value + (x - mean) / deviation * dscale.value) / count),
        std::abs(gain) * slack};
  };
}

// By the running values, in ops that give the gradients of x, the scale and the shift.
Value frozen_batch_norm(Builder& builder, const Values& inputs, double epsilon) {
  using enum Function;
  const auto of = [&](Function function, Value a, Value b) {
    return apply(builder, function, {a, b});
  };
  const Value variance = of(add, stop_gradient(builder, inputs[4]), scalar(builder, epsilon));
  const Value gain = of(multiply, inputs[1], apply(builder, rsqrt, {variance}));
  const Value shift =
      of(subtract, inputs[2], of(multiply, stop_gradient(builder, inputs[3]), gain));
  Shape channels(builder.rank(inputs[0]) - 1, 1);
  channels[0] = builder.shape(gain)[0];
  const Value scaled = of(multiply, inputs[0], reshape(builder, gain, channels));
  return of(add, scaled, reshape(builder, shift, channels));
}

Values define_batch_norm(Definition& definition) {
  definition.expect_inputs(1, 5);
  const Value x = definition.input(0);
  const Shape shape = definition.shape(x);
  if (shape.size() < 2 || shape.size() > 5) {
    throw pb::Error("its input is " + pb::to_string(shape) +
                    ", but it needs a batch, channels and at most 3 spatial axes");
  }
  const bool trains = definition.request.context->phase == PB_PHASE_TRAIN;
  const bool frozen = definition.boolean("frozen", false);
  if (trains && !frozen && pb::element_count(shape) == shape[1]) {
    throw pb::Error("one value in each channel has no variance; train with a larger batch");
  }
  const Shape channels{shape[1]};
  const Values inputs{
      x,
      definition.weight(1, {"weight", channels, definition.init("weight", pb::constant(1))}),
      definition.weight(2, {"bias", channels, definition.init("bias", pb::constant(0))}),
      definition.weight(3, {"running_mean", channels, pb::constant(0), false}),
      definition.weight(4, {"running_var", channels, pb::constant(1), false}),
      {}};
  const double epsilon = definition.real("epsilon", 1e-5, 0, 1);
  const double momentum = definition.real("momentum", 0.1, 0, 1);
  if (trains && frozen) {
    return {frozen_batch_norm(definition, inputs, epsilon)};
  }
  for (const Value running : frozen ? Values{} : Values{inputs[3], inputs[4]}) {
    const Node& node = definition.graph.producer(running);
    if (!node.is("parameter") ||
        definition.graph.weights[node.attributes.integer("index")].trained) {
      throw pb::Error("its running values must be parameters that are not trained");
    }
  }
  const ValueType statistic{channels, definition.formats.exact};
  const ValueType running{channels, pb::float32};
  return {definition.add(
      "batch_norm", inputs, Attributes().set("epsilon", epsilon).set("momentum", momentum),
      {{shape, definition.formats.compute}, statistic, statistic, running, running})[0]};
}

void batch_norm_backward(Backward& back) {
  const ValueType channels{back.shape(back.input(1)), pb::float32};
  const Values gradients =
      back.add("batch_norm_gradient",
               {back.input(0), back.input(1), back.result(1), back.result(2), back.gradient(), {}},
               Attributes().set("epsilon", back.node().attributes.real("epsilon")),
               {{back.shape(back.input(0)), back.formats.compute}, channels, channels, {}});
  for (size_t i = 0; i < 3; ++i) {
    back.give(i, gradients[i]);
  }
}

void place_batch_norm(Placement& to) {
  const Tensors inputs{to.picture(0),
                       to.dense(1, pb::float32),
                       to.dense(2, pb::float32),
                       to.dense(3, pb::float32),
                       to.dense(4, pb::float32),
                       to.picture(5)};
  const bool training = static_cast<bool>(to.node().results[1]);
  to.emit(inputs, {to.result(0, to.formats.layout), to.result(1), to.result(2),
                   training ? inputs[3] : Tensor{}, training ? inputs[4] : Tensor{}});
}

void place_batch_norm_gradient(Placement& to) {
  const Layout layout = to.formats.layout;
  to.emit({to.picture(0), to.dense(1, pb::float32), to.view(2), to.view(3), to.picture(4),
           to.picture(5)},
          {to.result(0, layout), to.result(1), to.result(2), to.result(3, layout)}, {4});
}

// Each channel costs a pass over the batch.
std::vector<int64_t> in_few_channels(const Operands& operands, size_t result,
                                     const Sampler& usual) {
  return operands.results[result].shape.size() > 1 ? usual({1}) : usual({0});
}

std::vector<Op> batch_norm_ops() {
  return {
      {.name = "batch_norm",
       .define = define_batch_norm,
       .meaning = batch_norm_meaning,
       .backward = batch_norm_backward,
       .for_inference = [](Node& node) { std::fill_n(node.results.begin() + 1, 4, ValueType{}); },
       .place = place_batch_norm,
       .result_names = {"the result", "the mean", "the variance", "the running mean",
                        "the running variance"},
       .samples = in_few_channels},
      {.name = "batch_norm_gradient",
       .meaning = batch_norm_gradient_meaning,
       .place = place_batch_norm_gradient,
       .first_optional_result = 3,
       .result_names = {"the input's gradient", "the scale's gradient", "the shift's gradient",
                        "the addend's gradient"},
       .samples = in_few_channels},
  };
}

const Registration batch_norm_registration(batch_norm_ops);

}  // namespace

BatchNormForward BatchNormForward::of(const Call& call) {
  const Tensors& in = call.inputs;
  return {call.attributes.real("epsilon"),
          call.attributes.real("momentum"),
          activation_of(call.attributes),
          in[0],
          in[1],
          in[2],
          in[3],
          in[4],
          call.results[1],
          call.results[2],
          call.results[0],
          in[5]};
}

BatchNormBackward BatchNormBackward::of(const Call& call) {
  const Tensors& in = call.inputs;
  const Tensors& out = call.results;
  return {
      call.attributes.real("epsilon"), in[0], in[1], in[2], in[3], in[4], out[0], out[1], out[2],
      activation_of(call.attributes),  in[5], out[3]};
}

}  // namespace engine
