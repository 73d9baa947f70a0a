// A layer whose kernels come from a plugin.
#include <algorithm>

#include "plugins/backends/engine/ops/ops.hpp"

namespace engine {
namespace {

struct Layer {
  const PbLayerInterface* table;
  std::shared_ptr<void> self;
  const PbLayerPlan* plan;
  LayerCall call;  // what all of its calls share

  [[nodiscard]] bool ends_in_loss() const { return (table->flags & PB_LAYER_ENDS_IN_LOSS) != 0; }
};

PbTensor view_of(const Tensor& tensor, PbDevice device, void* data) {
  return {data, device, static_cast<int32_t>(tensor.shape.size()), tensor.type,
          tensor.shape.data()};
}

void emit_call(Lowering& lowering, const Node& node, const Layer& layer,
               const LayerOperands& operands, bool backward) {
  const auto function = backward ? layer.table->backward : layer.table->forward;
  if (function == nullptr) {
    throw pb::Unsupported("layer '" + node.name + "' has no " +
                          (backward ? "backward" : "forward") + " pass");
  }
  // One list, in the order of the groups in LayerOperands, so that a call only fills in addresses.
  Tensors all;
  for (const Tensors& group :
       {operands.inputs, operands.parameters, operands.copies, operands.input_gradients,
        operands.parameter_gradients,
        Tensors{operands.output, operands.output_gradient, operands.saved}}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  Kernel kernel{layer.plan->implementation != nullptr ? layer.plan->implementation : "custom"};
  kernel.workspace_bytes = layer.plan->workspace_bytes;
  kernel.run = [=, inputs = operands.inputs.size(), weights = operands.parameters.size(),
                loss_weight = node.loss_weight,
                views = std::vector<PbTensor>(all.size())](const Frame& frame) mutable {
    std::ranges::transform(all, views.begin(), [&](const Tensor& tensor) {
      return view_of(tensor, frame.context.device, frame.at(tensor));
    });
    const PbTensor* next = views.data();
    const auto take = [&next](size_t count) { return std::exchange(next, next + count); };
    PbLayerCall call{PB_LAYER_CALL_SIZE};
    call.inputs = take(inputs);
    call.parameters = take(weights);
    call.parameter_copies = take(weights);
    call.input_gradients = take(inputs);
    call.parameter_gradients = take(weights);
    call.output = take(1);
    call.output_gradient = take(1);
    call.saved = take(1)->data;
    call.loss = backward && layer.ends_in_loss() ? &frame.block->loss : nullptr;
    call.loss_weight = loss_weight;
    pb::call(function, layer.self.get(), &frame.context, &call);
  };
  const double passes = !backward ? 1 : (layer.ends_in_loss() ? 3 : 2);
  LayerCall subject = layer.call;
  subject.loss_weight = node.loss_weight;
  subject.backward = backward;
  subject.operands = operands;
  lowering.emit(std::move(kernel), all,
                2 * passes * static_cast<double>(node.macs) * static_cast<double>(node.shape[0]),
                subject);
}

void lower(Lowering& lowering, const Node& node, const Layer& layer) {
  const PbType compute = lowering.formats().compute;
  LayerOperands operands;
  operands.inputs.resize(node.inputs.size());
  const bool skips_target = layer.ends_in_loss() && !lowering.training();
  for (size_t i = 0; i + (skips_target ? 1 : 0) < node.inputs.size(); ++i) {
    operands.inputs[i] = lowering.value(node.inputs[i], layer.call.inputs[i].type, Layout::planar);
  }
  for (const WeightId id : node.weights) {
    operands.parameters.push_back(lowering.weight(id).master);
    operands.copies.push_back(lowering.weight(id).compute());
  }
  operands.input_gradients.resize(node.inputs.size());
  operands.parameter_gradients.resize(node.weights.size());
  if (!layer.ends_in_loss() || !lowering.training()) {
    operands.output = lowering.fresh(node.shape, compute, Layout::planar);
    operands.saved = lowering.shared().buffers.add_bytes(Storage::arena, layer.plan->saved_bytes);
    emit_call(lowering, node, layer, operands, false);
    lowering.set_value(node, operands.output);
  }
  lowering.on_backward(node, [=, &lowering, &node](const Tensor& dy) mutable {
    if (dy) {
      operands.output_gradient = lowering.convert(dy, compute, Layout::planar);
    }
    const size_t differentiable = node.inputs.size() - (layer.ends_in_loss() ? 1 : 0);
    for (size_t i = 0; i < differentiable; ++i) {
      if (lowering.wants_gradient(node.inputs[i])) {
        operands.input_gradients[i] =
            lowering.fresh(operands.inputs[i].shape, compute, Layout::planar);
      }
    }
    std::ranges::transform(node.weights, operands.parameter_gradients.begin(),
                           [&](WeightId id) { return lowering.weight(id).gradient; });
    emit_call(lowering, node, layer, operands, true);
    for (size_t i = 0; i < differentiable; ++i) {
      lowering.add_gradient(node.inputs[i], operands.input_gradients[i]);
    }
  });
}

PbType input_type(const Definition& definition, const Layer& layer, size_t index) {
  const Node& input = definition.input(index);
  if (input.field && definition.graph.fields[*input.field].classes > 0) {
    return pb::int64;
  }
  const bool exact = input.field && (layer.table->flags & PB_LAYER_EXACT_FIELDS) != 0;
  return exact ? definition.formats.exact : definition.formats.compute;
}

}  // namespace

void define_custom(Definition& definition, const PbLayerInterface& table,
                   const std::shared_ptr<void>& self, const std::string& weight_prefix,
                   size_t ordinal) {
  Node& added = definition.node;
  Layer layer{&table, self};
  layer.call = {ordinal, layer.ends_in_loss()};
  if (layer.ends_in_loss() && added.inputs.empty()) {
    throw pb::Error("a layer that ends in the loss needs the target as its last input");
  }
  PbContext context = *definition.request.context;
  if (definition.formats.compute == pb::float64) {
    context.precision = PB_PRECISION_FP64;
  }
  std::vector<PbTensor> inputs;
  for (size_t i = 0; i < added.inputs.size(); ++i) {
    const Shape& shape = definition.input(i).shape;
    const std::optional<size_t> field = definition.input(i).field;
    layer.call.inputs.push_back({"",
                                 input_type(definition, layer, i),
                                 {shape.begin() + 1, shape.end()},
                                 field ? definition.graph.fields[*field].classes : 0});
    inputs.push_back({nullptr, context.device, static_cast<int32_t>(shape.size()),
                      layer.call.inputs.back().type, shape.data()});
  }
  const PbLayerRequest request{PB_LAYER_REQUEST_SIZE, &context, std::ssize(inputs), inputs.data(),
                               definition.formats.compute};
  pb::call(table.plan, self.get(), &request, &layer.plan);

  if (layer.plan == nullptr || !PB_HAS(PbLayerPlan, layer.plan, saved_bytes)) {
    throw pb::Error("its plan is missing, or its `size` is not PB_LAYER_PLAN_SIZE");
  }
  const PbLayerPlan& plan = *layer.plan;
  added.shape.assign(plan.output_shape, plan.output_shape + plan.output_rank);
  if (added.shape.empty() || added.shape[0] != definition.request.batch_size ||
      std::ranges::min(added.shape) < 1) {
    throw pb::Error("its output " + pb::to_string(added.shape) +
                    " must start with the batch and must not be empty");
  }
  for (const PbLayerParameter* each : std::span(plan.parameters, plan.parameter_count)) {
    layer.call.parameter_names.emplace_back(each->name);
    definition.add_weight({weight_prefix + each->name,
                           {each->shape, each->shape + each->rank},
                           {each->init, each->init_scale},
                           true,
                           true},
                          true);
  }
  added.macs = layer.call.macs = plan.forward_macs;
  if (layer.ends_in_loss()) {
    added.prediction = added.id;
  }
  added.lower = [layer](Lowering& lowering, const Node& node) { lower(lowering, node, layer); };
}

}  // namespace engine
