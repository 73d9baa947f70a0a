#include "plugins/backends/ops/conv.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/conv_meaning.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/pad.hpp"
#include "plugins/backends/ops/pool.hpp"
#include "plugins/backends/ops/sliding.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

int64_t pool_planes(const Attributes& attributes) {
  return attributes.has("pool_planes") ? attributes.integer("pool_planes") : 0;
}

Window folded_window(const Attributes& attributes) {
  const size_t rank = attributes.integers("window").size();
  Shape size(rank, 2);
  size[0] = rank == 3 ? pool_planes(attributes) : 2;
  return {size, size, Shape(rank), Shape(rank)};
}

// The shape of the convolution's own result, before any pool.
Shape convolved_shape(const Shape& x, const Window& window, int64_t outputs) {
  Shape shape = slide(x, window);
  shape[1] = outputs;
  return shape;
}

Epilogue epilogue_of(const Call& call, const Shape& x) {
  const Shape own = convolved_shape(x, window_of(call.attributes), call.inputs[0].shape[1]);
  return {activation_of(call.attributes),
          call.inputs[2],
          {pool_planes(call.attributes), own, call.inputs[3]}};
}

double conv_macs(const Attributes& attributes, const Shape& x, const Shape& w) {
  const Extent results = Tensor{slide(x, window_of(attributes))}.extent();
  return static_cast<double>(results.batch * results.positions) *
         static_cast<double>(pb::element_count(w));
}

Values expand_pooled_conv(Builder& builder, const Node& node) {
  const Shape shape = convolved_shape(builder.shape(node.inputs[0]), window_of(node.attributes),
                                      node.results[0].shape[1]);
  const Value y =
      builder.add("conv", node.inputs, Attributes(node.attributes).set("pool_planes", 0),
                  {{shape, builder.formats.compute}, {}})[0];
  return builder.add("max_pool", {y}, attributes_of(folded_window(node.attributes)),
                     {node.results[0], {node.results[0].shape, pb::uint8}});
}

// Fusion marks a gradient that has any epilogue folded in, even a bias alone, with an activation.
bool has_epilogue(const Attributes& attributes) {
  return attributes.has("activation");
}

// The gradient of the convolution's own result, and the bias's.
std::pair<Value, Value> through_epilogue(Builder& builder, const Node& node, const Shape& x) {
  Value dy = node.inputs[0];
  if (const Activation activation = activation_of(node.attributes)) {
    dy = apply_slope(builder, activation, node.inputs[2], dy);
  }
  const Value dbias = bias_gradient(builder, dy, 1);
  if (pool_planes(node.attributes) > 0) {
    dy = max_pool_gradient(builder, dy, node.inputs[3], folded_window(node.attributes),
                           convolved_shape(x, window_of(node.attributes), builder.shape(dy)[1]));
  }
  return {dy, dbias};
}

Values expand_data_gradient(Builder& builder, const Node& node) {
  const Value dy = through_epilogue(builder, node, node.results[0].shape).first;
  return builder.add("conv_data_gradient", {dy, node.inputs[1], {}, {}, node.inputs[4]},
                     attributes_of(window_of(node.attributes)), node.results);
}

Values expand_weight_gradient(Builder& builder, const Node& node) {
  const auto [dy, dbias] = through_epilogue(builder, node, builder.shape(node.inputs[1]));
  return {conv_weight_gradient(builder, dy, node.inputs[1], window_of(node.attributes)), dbias};
}

void conv_backward(Backward& back) {
  const Window window = window_of(back.node().attributes);
  const Value x = back.input(0);
  const Value dy = back.gradient();
  if (back.wants(2)) {
    back.give(2, bias_gradient(back, dy, 1));
  }
  if (back.wants(1)) {
    back.pass = Pass::backward_weights;
    back.give(1, conv_weight_gradient(back, dy, x, window));
  }
  if (back.wants(0)) {
    back.pass = Pass::backward_data;
    back.give(0, conv_data_gradient(back, dy, back.input(1), window, back.shape(x)));
  }
}

void conv_transpose_backward(Backward& back) {
  const Window window = window_of(back.node().attributes);
  if (back.wants(1)) {
    back.pass = Pass::backward_weights;
    back.give(1, conv_weight_gradient(back, back.input(0), back.gradient(), window));
  }
  if (back.wants(0)) {
    back.pass = Pass::backward_data;
    back.give(0, conv(back, back.gradient(), back.input(1), {}, window));
  }
}

void place_conv(Placement& to) {
  const Node& node = to.node();
  const Layout layout = to.formats.layout;
  Call call{node.op, node.attributes};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_winners = i == 3 && !node.is("conv");
    call.inputs.push_back(is_winners ? to.dense(i, pb::uint8, layout) : to.picture(i));
  }
  for (size_t i = 0; i < node.results.size(); ++i) {
    call.results.push_back(to.result(i, layout));
  }
  const size_t addend = node.inputs.size() - 1;
  to.emit(call, node.is("conv_weight_gradient") ? std::vector<size_t>{} : std::vector{addend});
}

// Long sums are checked in only a few channels.
std::vector<int64_t> weight_gradient_samples(const Operands& operands, size_t result,
                                             const Sampler& usual) {
  const Extent x = operands.inputs[1].extent();
  if (x.batch * x.positions <= 4096) {
    return usual({});
  }
  return result == 0 ? usual({0, 1}) : usual({0});
}

Window define_conv_window(Definition& definition, size_t rank) {
  const auto per_axis = [&](const char* name, int64_t least) {
    return definition.has(name) ? definition.per_axis(name, rank, least) : Shape(rank, least);
  };
  Window window{definition.per_axis("window", rank, 1), per_axis("stride", 1),
                per_axis("padding", 0)};
  window.after = window.before;
  Shape dilation = per_axis("dilation", 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    dilation[axis] = window.size[axis] > 1 ? dilation[axis] : 1;
  }
  window.dilation = dilation != Shape(rank, 1) ? dilation : Shape{};
  window.groups = definition.has("groups") ? definition.positive("groups") : 1;
  return window;
}

// The weight and the bias. The default is PyTorch's: uniform within one over the root of the
// fan-in.
std::pair<Value, Value> define_filter(Definition& definition, const Window& window,
                                      bool transposed) {
  const Shape& x = definition.shape(definition.input(0));
  const int64_t outputs = definition.positive("outputs");
  if (x[1] % window.groups != 0 || outputs % window.groups != 0) {
    throw pb::Error(
        std::format("{} groups must divide both the channels of its input {} and its {} "
                    "outputs",
                    window.groups, pb::to_string(x), outputs));
  }
  Shape shape =
      transposed ? Shape{x[1], outputs / window.groups} : Shape{outputs, x[1] / window.groups};
  shape.insert(shape.end(), window.size.begin(), window.size.end());
  const int64_t fan_in = pb::element_count(shape) / shape[0];
  const pb::Init usual = pb::uniform(1 / std::sqrt(static_cast<double>(fan_in)));
  const Value w = definition.weight(
      1, {"weight", shape, definition.init("weight", usual), true, definition.formats.layout});
  if (!definition.input(2) && !definition.boolean("bias", !definition.input(1))) {
    return {w, {}};
  }
  return {w, definition.weight(2, {"bias", {outputs}, definition.init("bias", usual)})};
}

Values define_conv(Definition& definition) {
  definition.expect_inputs(1, 3);
  const size_t rank = spatial_rank(definition);
  Window window = define_conv_window(definition, rank);
  if (definition.boolean("same_padding", false)) {
    if (definition.has("padding") || definition.has("padding_after")) {
      throw pb::Error("it takes 'padding' or 'same_padding', not both");
    }
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t both = (window.size[axis] - 1) * window.dilation_of(axis);
      window.before[axis] = both / 2;
      window.after[axis] = both - both / 2;
    }
  } else if (definition.has("padding_after")) {
    window.after = definition.per_axis("padding_after", rank, 0);
  }
  slide(definition.shape(definition.input(0)), window);
  const auto [w, bias] = define_filter(definition, window, false);
  const Value x = absorb_zero_padding(definition, definition.input(0), window);
  return {conv(definition, x, w, bias, window)};
}

// It is the data gradient of the convolution that takes its result back to its input's shape.
Values define_conv_transpose(Definition& definition) {
  definition.expect_inputs(1, 3);
  const Value x = definition.input(0);
  const size_t rank = spatial_rank(definition);
  const Window window = define_conv_window(definition, rank);
  const Shape extra = definition.has("output_padding")
                          ? definition.per_axis("output_padding", rank, 0)
                          : Shape(rank);
  Shape shape = definition.shape(x);
  shape[1] = definition.positive("outputs");
  for (size_t axis = 0; axis < rank; ++axis) {
    int64_t& length = shape[axis + 2];
    length = pb::element_count({length - 1, window.stride[axis]}) + extra[axis] + 1 +
             (window.size[axis] - 1) * window.dilation_of(axis) - 2 * window.before[axis];
    if (extra[axis] >= window.stride[axis]) {
      throw pb::Error("its output_padding " + pb::to_string(extra) +
                      " must be less than its stride " + pb::to_string(window.stride));
    }
    if (length < 1) {
      throw pb::Error("its padding " + pb::to_string(window.before) +
                      " leaves nothing of its input " + pb::to_string(definition.shape(x)));
    }
  }
  const auto [w, bias] = define_filter(definition, window, true);
  const Value y = conv_data_gradient(definition, x, w, window, shape);
  Shape channels(rank + 1, 1);
  channels[0] = shape[1];
  return {bias ? apply(definition, Function::add, {y, reshape(definition, bias, channels)}) : y};
}

std::vector<Op> conv_ops() {
  return {
      {.name = "conv",
       .define = define_conv,
       .meaning = conv_meaning,
       .expand = expand_pooled_conv,
       .is_compound = [](const Attributes& attributes) { return pool_planes(attributes) > 0; },
       .backward = conv_backward,
       .macs =
           [](const Call& call) {
             return conv_macs(call.attributes, call.inputs[0].shape, call.inputs[1].shape);
           },
       .place = place_conv,
       .first_optional_result = 1,
       .batch_axes = [](const Call& /*call*/) { return BatchAxes{{0, -1, -1, 0, 0, 0}}; },
       .result_names = {"the result", "the pool's winner"},
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             ranges[1] = weight_range(call.inputs[1].shape);
           }},
      {.name = "conv_data_gradient",
       .meaning = conv_data_gradient_meaning,
       .expand = expand_data_gradient,
       .is_compound = has_epilogue,
       .backward = conv_transpose_backward,
       .macs =
           [](const Call& call) {
             return conv_macs(call.attributes, call.results[0].shape, call.inputs[1].shape);
           },
       .place = place_conv,
       .batch_axes = [](const Call& /*call*/) { return BatchAxes{{0, -1, 0, 0, 0, 0}}; },
       .result_names = {"the input's gradient"},
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             ranges[1] = weight_range(call.inputs[1].shape);
             ranges[3].kept = true;
           }},
      {.name = "conv_weight_gradient",
       .meaning = conv_weight_gradient_meaning,
       .expand = expand_weight_gradient,
       .is_compound = has_epilogue,
       .macs =
           [](const Call& call) {
             return conv_macs(call.attributes, call.inputs[1].shape, call.results[0].shape);
           },
       .place = place_conv,
       .batch_axes = [](const Call& /*call*/) { return BatchAxes{{0, 0, 0, 0, -1, -1}}; },
       .result_names = {"the weight's gradient", "the bias's gradient"},
       .samples = weight_gradient_samples,
       .ranges = [](const Call& /*call*/, std::vector<Range>& ranges) { ranges[3].kept = true; }},
      {.name = "conv_transpose", .define = define_conv_transpose},
  };
}

const Registration conv_registration(conv_ops);

}  // namespace

ConvForward ConvForward::of(const Call& call) {
  const Window window = window_of(call.attributes);
  const Shape own = convolved_shape(call.inputs[0].shape, window, call.results[0].shape[1]);
  return {window,
          activation_of(call.attributes),
          call.inputs[0],
          call.inputs[1],
          call.inputs[2],
          call.results[0],
          {pool_planes(call.attributes), own, call.results[1]},
          call.inputs[3]};
}

ConvBackwardData ConvBackwardData::of(const Call& call) {
  return {window_of(call.attributes),
          call.inputs[0],
          call.inputs[1],
          call.results[0],
          epilogue_of(call, call.results[0].shape),
          call.inputs[4]};
}

ConvBackwardWeights ConvBackwardWeights::of(const Call& call) {
  return {window_of(call.attributes),
          call.inputs[1],
          call.inputs[0],
          call.results[0],
          epilogue_of(call, call.inputs[1].shape),
          call.results[1]};
}

Value conv(Builder& builder, Value x, Value w, Value bias, const Window& window) {
  const Shape shape = convolved_shape(builder.shape(x), window, builder.shape(w)[0]);
  return builder.add("conv", {x, w, bias, {}}, attributes_of(window),
                     {{shape, builder.formats.compute}, {}})[0];
}

Value conv_data_gradient(Builder& builder, Value dy, Value w, const Window& window, Shape x_shape) {
  return builder.add_one("conv_data_gradient", {dy, w, {}, {}, {}}, attributes_of(window),
                         {std::move(x_shape), builder.formats.compute});
}

Value conv_weight_gradient(Builder& builder, Value dy, Value x, const Window& window) {
  Shape shape{builder.shape(dy)[1], builder.shape(x)[1] / window.groups};
  shape.insert(shape.end(), window.size.begin(), window.size.end());
  return builder.add("conv_weight_gradient", {dy, x, {}, {}}, attributes_of(window),
                     {{shape, pb::float32}, {}})[0];
}

}  // namespace engine
