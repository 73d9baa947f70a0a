#include "plugins/backends/runtime/checksums.hpp"

#include <algorithm>
#include <format>

namespace engine {

Checksums::Checksums(Device& device, const Program& program, std::span<const Kernel> kernels,
                     const std::vector<Output>& outputs, Scope scope)
    : device_(device), steps_(program.steps.size()) {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (const Step& step = program.steps[i]; step.pass == Pass::prepare) {
      continue;
    } else if (scope == Scope::results) {
      add_results(step, steps_[i]);
    } else {
      add_kernel(step, kernels[i], steps_[i]);
    }
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    add(outputs_, {"the output '" + outputs[i].name + "'", program.outputs[i]});
  }
  sums_ = allocate(device, bytes());
}

// The gaps in a view may hold anything.
void Checksums::add(Indices& list, Entry entry) {
  if (entry.tensor && entry.tensor.span() == entry.tensor.count()) {
    list.push_back(entries_.size());
    entries_.push_back(std::move(entry));
  }
}

void Checksums::add_results(const Step& step, Around& around) {
  if (const auto* update = std::get_if<UpdateCall>(&step.subject)) {
    const std::string& name = update->update.weight_name;
    add(around.inputs, {"the gradient of '" + name + "'", update->gradient});
    add(around.weights, {"the weight '" + name + "'", update->update.master});
  } else if (const auto* layer = std::get_if<LayerCall>(&step.subject)) {
    const LayerOperands& operands = layer->operands;
    for (const Tensor& result : layer->backward ? operands.input_gradients : operands.outputs) {
      add(around.results, {std::format("the {} of layer '{}'",
                                       layer->backward ? "input's gradient" : "result", step.layer),
                           result});
    }
  } else if (const auto* call = std::get_if<Call>(&step.work); call && call->name() == "argmax") {
    add(around.inputs, {"the input of layer '" + step.layer + "'", call->inputs[0]});
  }
}

void Checksums::add_kernel(const Step& step, const Kernel& kernel, Around& around) {
  Tensors results;
  if (const auto* update = std::get_if<UpdateCall>(&step.subject)) {
    results = {update->update.master};
  } else if (const auto* layer = std::get_if<LayerCall>(&step.subject)) {
    const LayerOperands& operands = layer->operands;
    results = layer->backward ? operands.input_gradients : operands.outputs;
    results.insert(results.end(), operands.parameter_gradients.begin(),
                   operands.parameter_gradients.end());
  } else if (const auto* call = std::get_if<Call>(&step.work)) {
    // Not those that carry on from an earlier step, as running statistics do.
    std::ranges::copy_if(call->results, std::back_inserter(results), [&](const Tensor& result) {
      return std::ranges::count(call->inputs, result.buffer, &Tensor::buffer) == 0;
    });
  }
  for (const Tensor& result : results) {
    add(around.results,
        {std::format("layer '{}', {} ({})", step.layer, name_of(step.pass), kernel.implementation),
         result, !std::holds_alternative<Call>(step.work)});
  }
}

void Checksums::take(const Indices& list, const Frame& frame) const {
  for (const size_t index : list) {
    const Tensor& tensor = entries_[index].tensor;
    device_.queue_checksum(frame.at(tensor), tensor.bytes(), sums() + index);
  }
}

void Checksums::before(size_t step, const Frame& frame, bool moves_weights) const {
  take(steps_[step].inputs, frame);
  if (moves_weights) {
    take(steps_[step].weights, frame);
  }
}

void Checksums::after(size_t step, const Frame& frame, bool moves_weights) const {
  take(steps_[step].results, frame);
  if (!moves_weights) {
    take(steps_[step].weights, frame);
  }
}

void Checksums::after_all(const Frame& frame) const {
  take(outputs_, frame);
}

}  // namespace engine
