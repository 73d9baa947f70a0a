// Normalizations, and dropout.
#include <algorithm>
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

struct Moments {
  Moments(const Value& x, const Shape& axes)
      : mean(reduced_over("reduce_mean", x, axes)),
        centered(x - mean),
        variance(reduced_over("reduce_mean", centered * centered, axes)) {}

  Value mean;
  Value centered;
  Value variance;
};

// Exporters merge equal initializers, so a running statistic may also be a layer's trained scale.
// A copy of its own does not move with that.
Value running_statistic(const Value& given) {
  return given.initializer ? given.builder->constant(given.shape, known_reals(given, "a statistic"))
                           : given;
}

// As a layer that keeps its running statistics from step to step, and is evaluated by them.
Value trained_batch_norm(Values inputs, double epsilon, double momentum) {
  Builder& builder = *inputs[0].builder;
  for (const auto& [index, name] : {std::pair(3, ".running_mean"), std::pair(4, ".running_var")}) {
    pb::Spec spec = pb::Spec(builder.layer + name).shared().set("trained", false);
    spec.set("values", known_reals(inputs[index], "a running statistic"));
    inputs[index] = builder.value_of(builder.graph.parameter(inputs[index].shape, spec));
  }
  return builder.op("batch_norm", inputs,
                    pb::Spec().epsilon(epsilon).set("momentum", 1 - momentum));
}

Values normalize_by_batch(const Values& inputs, double epsilon, double momentum) {
  const Value& x = inputs[0];
  Shape axes = axis_range(1, x.rank());
  axes[0] = 0;
  const Moments batch(x, axes);
  const auto spread = [&](const Value& each) { return reshape(each, batch.mean.shape); };
  const auto moved = [&](const Value& running, const Value& now) {
    return running * momentum + reshape(now, running.shape) * (1 - momentum);
  };
  const Value gain = spread(inputs[1]) * apply("rsqrt", {batch.variance + epsilon});
  return {x.builder->trains ? trained_batch_norm(inputs, epsilon, momentum)
                            : batch.centered * gain + spread(inputs[2]),
          moved(inputs[3], batch.mean), moved(inputs[4], batch.variance)};
}

Values normalize_batch(Operation& node) {
  const Value& x = node.input(0);
  require_rank(x, 1, INT64_MAX, "its input");
  const int64_t channels = x.rank() > 1 ? x.shape[1] : 1;
  Values inputs{x};
  if (x.rank() < 2 || x.rank() > 5) {
    inputs[0] =
        reshape(x, {x.shape[0], channels, x.count() / std::max<int64_t>(x.shape[0] * channels, 1)});
  }
  for (const char* what : {"its scale", "its bias", "its mean", "its variance"}) {
    const Value& given = node.input(inputs.size());
    require_shape(given, {channels}, what);
    inputs.push_back(inputs.size() < 3 ? node.builder.trained(given) : running_statistic(given));
  }
  const double epsilon = node.real("epsilon", 1e-5);
  const double momentum = node.real("momentum", 0.9);
  // Before opset 14, further outputs were the only sign of the training form.
  const bool by_batch = node.opset < 14 ? node.has_output(1) : node.flag("training_mode");
  Values results = by_batch
                       ? normalize_by_batch(inputs, epsilon, momentum)
                       : Values{node.builder.op("batch_norm", inputs,
                                                pb::Spec().epsilon(epsilon).set("frozen", true))};
  results[0] = reshape(results[0], x.shape);
  return results;
}

// Over the axes from `axis` on. The op takes weights of just those axes, and any others follow it.
Value normalize_last_axes(Operation& node, const char* op, const Value& scale, const Value& bias) {
  const Value& x = node.input(0);
  const Shape last(x.shape.begin() + x.axis(node.integer("axis", -1)), x.shape.end());
  node.ignore("stash_type");
  const auto fitted = [&](const Value& weight) {
    if (!weight) {
      return weight;
    }
    if (broadcast_shapes(weight.shape, x.shape) != x.shape) {
      throw pb::Error(std::format("its weight {} does not broadcast to its input {}",
                                  pb::to_string(weight.shape), pb::to_string(x.shape)));
    }
    const bool fits = weight.count() == pb::element_count(last) &&
                      pb::element_count(broadcast_shapes(weight.shape, last)) == weight.count();
    node.builder.trained(weight);
    return fits ? reshape(weight, last) : Value{};
  };
  const Value own_scale = fitted(scale);
  const Value own_bias = fitted(bias);
  pb::Spec spec = pb::Spec().set("rank", last.size()).epsilon(node.real("epsilon", 1e-5));
  const Value y = own_scale ? node.builder.op(op, {x, own_scale, own_bias}, spec)
                            : node.builder.op(op, {x}, spec.set("affine", false)) * scale;
  return bias && !(own_scale && own_bias) ? y + bias : y;
}

Values normalize_layer(Operation& node) {
  const Value& x = node.input(0);
  const Value y = normalize_last_axes(node, "layer_norm", node.input(1), node.optional_input(2));
  if (!node.has_output(1) && !node.has_output(2)) {
    return {y};
  }
  const Moments row(x, axis_range(x.axis(node.integer("axis", -1)), x.rank()));
  return {y, row.mean, apply("rsqrt", {row.variance + node.real("epsilon", 1e-5)})};
}

Values normalize_root_mean_square(Operation& node) {
  return {normalize_last_axes(node, "rms_norm", node.input(1), {})};
}

Values normalize_groups(Operation& node) {
  const Value& x = node.input(0);
  require_rank(x, 2, INT64_MAX, "its input");
  const int64_t groups = node.integer("num_groups");
  if (groups < 1 || x.shape[1] % groups != 0) {
    throw pb::Error(std::format("{} groups do not divide the channels of its input {}", groups,
                                pb::to_string(x.shape)));
  }
  node.ignore("stash_type");
  // Before opset 21 the weights have one value for each group.
  const auto for_channels = [&](size_t input, const char* what) {
    Value weight = node.builder.trained(node.input(input));
    if (node.opset >= 21) {
      return weight;
    }
    require_shape(weight, {groups}, what);
    return reshape(broadcast(reshape(weight, {groups, 1}), {groups, x.shape[1] / groups}),
                   {x.shape[1]});
  };
  return {node.builder.op("group_norm",
                          {x, for_channels(1, "its scale"), for_channels(2, "its bias")},
                          pb::Spec().groups(groups).epsilon(node.real("epsilon", 1e-5)))};
}

Values normalize_instances(Operation& node) {
  Builder& builder = node.builder;
  return {
      builder.op("instance_norm",
                 {node.input(0), builder.trained(node.input(1)), builder.trained(node.input(2))},
                 pb::Spec().epsilon(node.real("epsilon", 1e-5)))};
}

Values normalize_length(Operation& node) {
  const Value& x = node.input(0);
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) {
    throw pb::Error(std::format("its attribute 'p' must be 1 or 2, not {}", p));
  }
  const Value total = reduced_over("reduce_sum", p == 1 ? apply("abs", {x}) : x * x,
                                   {x.axis(node.integer("axis", -1))});
  // A row of zeros stays as it is.
  const Value divisor = total + apply("equal", {total, node.builder.scalar(0)});
  return {p == 1 ? x / divisor : x * apply("rsqrt", {divisor})};
}

Values normalize_mean_and_variance(Operation& node) {
  constexpr double epsilon = 1e-9;  // in the operator's own definition
  const Value& x = node.input(0);
  const Shape axes = node.integers("axes", Shape{0, 2, 3});
  const Moments moments(x, axes.empty() ? axis_range(0, x.rank()) : axes);
  return {moments.centered / (apply("sqrt", {moments.variance}) + epsilon)};
}

Values normalize_local_response(Operation& node) {
  const Value& x = node.input(0);
  require_rank(x, 2, INT64_MAX, "its input");
  const int64_t size = node.integer("size");
  if (size < 1) {
    throw pb::Error(std::format("its attribute 'size' must be at least 1, not {}", size));
  }
  require_elements(x);
  const int64_t channels = x.shape[1];
  const int64_t before = std::min((size - 1) / 2, channels - 1);
  const int64_t after = std::min(size / 2, channels - 1);
  const Value squares = with_border(x * x, 1, before, after, node.builder.scalar(0));
  Value total = slice(squares, 1, 0, channels);
  for (int64_t first = 1; first <= before + after; ++first) {
    total = total + slice(squares, 1, first, first + channels);
  }
  const Value base =
      total * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
  return {x * apply("power", {base, node.builder.scalar(-node.real("beta", 0.75))})};
}

double known_number(const Value& value, const std::string& what) {
  const std::vector<double> values = known_reals(value, what);
  if (values.size() != 1) {
    throw pb::Error(what + " must be one number");
  }
  return values[0];
}

Values drop_out(Operation& node) {
  Builder& builder = node.builder;
  const Value& x = node.input(0);
  node.ignore("ratio");
  node.ignore("seed");
  const Value mode = node.optional_input(2);
  double rate = 0;
  if (mode && known_number(mode, "its training_mode") != 0) {
    rate = node.optional_input(1) ? known_number(node.input(1), "its ratio") : 0.5;
  }
  if (rate == 0 || x.is_empty()) {
    return {x, node.has_output(1) ? builder.constant(x.shape, {1}, Kind::boolean) : Value{}};
  }
  builder.graph.note("the model's Dropout nodes drop values only in training steps");
  const pb::Spec spec = pb::Spec().set("rate", rate);
  if (!node.has_output(1)) {
    return {builder.op("dropout", {x}, spec)};
  }
  // Two ops of one layer drop the same elements.
  const Value kept = builder.op("dropout", {builder.constant(x.shape, {1})}, spec);
  return {builder.op("dropout", {x}, spec), cast(kept, Kind::boolean)};
}

Operators normalization_operators() {
  return {{"BatchNormalization", normalize_batch},
          {"LayerNormalization", normalize_layer},
          {"RMSNormalization", normalize_root_mean_square},
          {"GroupNormalization", normalize_groups},
          {"InstanceNormalization", normalize_instances},
          {"LpNormalization", normalize_length},
          {"MeanVarianceNormalization", normalize_mean_and_variance},
          {"LRN", normalize_local_response},
          {"Dropout", drop_out}};
}

const Registration normalization_registration(normalization_operators);

}  // namespace
}  // namespace onnx_model
