#include "plugins/backends/ops/custom.hpp"

#include <algorithm>
#include <format>
#include <plugbench/growable.hpp>
#include <span>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

LayerInput describe_input(const Definition& definition, size_t index, uint64_t flags) {
  const Value value = definition.input(index);
  const Node& producer = definition.graph.producer(value);
  const pb::Field* field = producer.is("input") ? definition.field_behind(value) : nullptr;
  const int64_t classes = field != nullptr ? field->classes : 0;
  const bool exact = field != nullptr && (flags & PB_LAYER_EXACT_FIELDS) != 0;
  const PbType real_type = exact ? definition.formats.exact : definition.formats.compute;
  const Shape& shape = definition.shape(value);
  const Node& source = definition.graph.behind_views(value);
  const bool batched = !shape.empty() && shape[0] == definition.request.batch_size &&
                       !source.is("parameter") && !source.is("constant");
  return {shape, classes > 0 ? pb::int64 : real_type, classes, batched};
}

PbLayerPlan ask_for_plan(const Definition& definition, const CustomLayer& layer) {
  PbContext context = *definition.request.context;
  context.phase = context.phase == PB_PHASE_GENERATE ? PB_PHASE_INFER : context.phase;
  if (definition.formats.compute == pb::float64) {
    context.precision = PB_PRECISION_FP64;
  }
  std::vector<PbTensor> inputs;
  inputs.reserve(layer.inputs.size());
  for (const LayerInput& input : layer.inputs) {
    inputs.push_back({nullptr, context.device, static_cast<int32_t>(input.shape.size()), input.type,
                      input.shape.data()});
  }
  const PbLayerRequest request{PB_LAYER_REQUEST_SIZE,      &context,
                               std::ssize(inputs),         inputs.data(),
                               definition.formats.compute, PB_OFFERS_MATMUL | PB_OFFERS_STATE};
  const PbLayerPlan* plan = nullptr;
  pb::call(layer.table.plan, layer.self.get(), &request, &plan);
  if (plan == nullptr || !PB_HAS(PbLayerPlan, plan, saved_bytes)) {
    throw pb::Error("its plan is missing, or its `size` is not PB_LAYER_PLAN_SIZE");
  }
  return pb::copy_of(plan);
}

std::vector<Shape> output_shapes(const PbLayerPlan& plan, int64_t count, int64_t batch) {
  if (count > 1 && plan.later_outputs == nullptr) {
    throw pb::Error(std::format("it has {} outputs, but its plan has no `later_outputs`", count));
  }
  std::vector<Shape> shapes{Shape(plan.output_shape, plan.output_shape + plan.output_rank)};
  for (const PbTensor& output : std::span(plan.later_outputs, count - 1)) {
    shapes.push_back(pb::Tensor(output).shape());
  }
  for (const Shape& shape : shapes) {
    if (shape.empty() || shape[0] != batch || std::ranges::min(shape) < 1) {
      throw pb::Error("its output " + pb::to_string(shape) +
                      " must start with the batch and must not be empty");
    }
  }
  return shapes;
}

PbLayerProduct checked(const PbLayerProduct& product, size_t index) {
  constexpr uint64_t known =
      PB_PRODUCT_TRANSPOSE_A | PB_PRODUCT_TRANSPOSE_B | PB_PRODUCT_FP32_RESULT;
  if (const uint64_t unknown = product.flags & ~known; unknown != 0) {
    throw pb::Unsupported(std::format(
        "its product {} has the flags {:#x}, which this plugbench does not know; use a newer one",
        index, unknown));
  }
  const Shape lengths{product.batch, product.rows, product.columns, product.depth};
  if (std::ranges::min(lengths) < 1) {
    throw pb::Error(std::format(
        "the batch, rows, columns and depth of its product {} are {}, but each must be at least 1",
        index, pb::to_string(lengths)));
  }
  return product;
}

void add_gradient_node(Backward& backward) {
  const Node& node = backward.node();
  const CustomLayer& layer = *node.custom;
  const bool is_loss = layer.ends_in_loss();
  Values inputs = node.inputs;
  for (int32_t i = 0; i < std::ssize(node.results); ++i) {
    inputs.push_back(node.results[i] && !is_loss ? backward.result(i) : Value{});
  }
  for (int32_t i = 0; i < std::ssize(layer.output_shapes); ++i) {
    const Value gradient = is_loss ? Value{} : backward.gradient(i);
    inputs.push_back(gradient || is_loss
                         ? gradient
                         : broadcast(backward, scalar(backward, 0), layer.output_shapes[i]));
  }

  std::vector<ValueType> results(layer.inputs.size());
  for (size_t i = 0; i < layer.inputs.size() - (is_loss ? 1 : 0); ++i) {
    if (backward.wants(i)) {
      results[i] = {layer.inputs[i].shape, backward.formats.compute};
    }
  }
  for (size_t i = 0; i < layer.parameter_names.size(); ++i) {
    results.push_back({backward.shape(node.inputs[layer.inputs.size() + i]), pb::float32});
  }

  // It takes over `loss_weight`, so that it stays even if no gradient is wanted of it.
  Attributes attributes = node.attributes;
  attributes.set("macs", (is_loss ? 3 : 2) * attributes.real("macs"));
  const Values gradients = backward.add("custom_gradient", inputs, attributes, results);
  backward.graph.nodes.back().custom = node.custom;
  for (size_t i = 0; i < gradients.size(); ++i) {
    backward.give(i, gradients[i]);
  }
}

void drop_target(Node& node) {
  if (node.custom->ends_in_loss()) {
    node.inputs[node.custom->inputs.size() - 1] = {};
  }
}

double planned_macs(const Call& call) {
  return call.attributes.real("macs");
}

std::vector<Op> custom_ops() {
  return {{.name = "custom",
           .backward = add_gradient_node,
           .for_inference = drop_target,
           .macs = planned_macs,
           .needs_kernel = false},
          {.name = "custom_gradient", .macs = planned_macs, .needs_kernel = false}};
}

const Registration custom_registration(custom_ops);

}  // namespace

Values define_custom(Definition& definition, const PbLayerInterface& table,
                     const std::shared_ptr<void>& self, const std::string& weight_prefix,
                     size_t ordinal) {
  CustomLayer layer{table, self, ordinal};
  if (layer.ends_in_loss() && definition.inputs.empty()) {
    throw pb::Error("a layer that ends in the loss needs the target as its last input");
  }
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    layer.inputs.push_back(describe_input(definition, i, table.flags));
  }
  const int64_t batch = definition.request.batch_size;
  const PbLayerPlan plan = ask_for_plan(definition, layer);
  layer.implementation = plan.implementation != nullptr ? plan.implementation : "custom";
  layer.output_shapes = output_shapes(plan, output_count(table), batch);
  layer.macs = plan.forward_macs;
  layer.workspace_bytes = plan.workspace_bytes;
  for (const PbLayerProduct* product : std::span(plan.products, plan.product_count)) {
    layer.products.push_back(checked(pb::copy_of(product), layer.products.size()));
  }

  Values inputs = definition.inputs;
  const auto add_weight = [&](const PbLayerParameter& weight, bool trained) {
    inputs.push_back(definition.parameter({weight_prefix + weight.name,
                                           {weight.shape, weight.shape + weight.rank},
                                           {weight.init, weight.init_scale},
                                           trained}));
    (trained ? layer.parameter_names : layer.state_names).emplace_back(weight.name);
  };
  for (const PbLayerParameter* parameter : std::span(plan.parameters, plan.parameter_count)) {
    add_weight(*parameter, true);
  }
  for (const PbLayerParameter* state : std::span(plan.states, plan.state_count)) {
    add_weight(*state, false);
  }

  std::vector<ValueType> results;
  results.reserve(layer.output_shapes.size() + 1);
  for (const Shape& shape : layer.output_shapes) {
    results.push_back({shape, definition.formats.compute});
  }
  const ValueType saved{{static_cast<int64_t>(plan.saved_bytes)}, pb::uint8};
  results.push_back(plan.saved_bytes > 0 ? saved : ValueType{});
  Attributes attributes;
  attributes.set("macs", static_cast<double>(layer.macs) * static_cast<double>(batch));
  if (layer.ends_in_loss()) {
    attributes.set("loss_weight", 0.0);
  }
  Values outputs = definition.add("custom", inputs, attributes, results);
  outputs.pop_back();
  if (layer.ends_in_loss()) {
    definition.description.predictions[outputs[0].node] = outputs[0];
  }
  definition.graph.nodes.back().custom = std::make_shared<CustomLayer>(std::move(layer));
  return outputs;
}

}  // namespace engine
