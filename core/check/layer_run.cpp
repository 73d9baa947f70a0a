#include "core/check/layer_run.hpp"

#include <algorithm>
#include <cstring>
#include <plugbench/growable.hpp>

#include "core/check/witness.hpp"

namespace plugbench::check {
namespace {

std::vector<PbTensor> absent(std::vector<PbTensor> views) {
  for (PbTensor& view : views) {
    view.data = nullptr;
  }
  return views;
}

}  // namespace

LayerRun::LayerRun(const CustomLayer& layer, const PbContext& context, const PbLayerCall& call,
                   bool goes_backward)
    : layer_(layer),
      goes_backward_(goes_backward),
      context_(pb::copy_of(&context)),
      call_(pb::copy_of(&call)),
      callers_loss_(call.loss),
      inputs_(call.inputs, call.inputs + layer.input_count),
      parameters_(call.parameters, call.parameters + layer.plan->parameter_count),
      copies_(call.parameter_copies, call.parameter_copies + parameters_.size()),
      input_gradients_(call.input_gradients, call.input_gradients + inputs_.size()),
      parameter_gradients_(call.parameter_gradients, call.parameter_gradients + parameters_.size()),
      output_view_(*call.output),
      output_gradient_view_(*call.output_gradient) {
  const auto add_variable = [&](const std::string& name, PbTensor& view, PbTensor& gradient_view) {
    void* target = gradient_view.data;
    Buffer* value = read_.emplace_back(adopt(name, view));
    if (Buffer* gradient = adopt("the gradient of " + name, gradient_view)) {
      variables_.push_back({value, gradient});
      deliveries_.emplace_back(gradient, target);
    }
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    add_variable("input " + std::to_string(i + 1), inputs_[i], input_gradients_[i]);
  }
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const std::string name = "parameter '" + std::string(layer.plan->parameters[i]->name) + "'";
    const bool has_copy = copies_[i].data != parameters_[i].data;
    add_variable(name, parameters_[i], parameter_gradients_[i]);
    if (has_copy) {
      read_.push_back(adopt("the 16-bit copy of " + name, copies_[i]));
    } else {
      copies_[i] = parameters_[i];
    }
  }
  output_ = adopt("the output", output_view_);
  if (!goes_backward) {
    deliveries_.emplace_back(output_, call.output->data);
  }
  output_gradient_ = read_.emplace_back(adopt("the output's gradient", output_gradient_view_));
  state_ = read_.emplace_back(add_bytes("the step state", sizeof(PbStepState)));
  std::erase(read_, nullptr);
  step_state() = pb::copy_of(context.state);
  saved_ = add_bytes("'saved'", layer.plan->saved_bytes);
  workspace_ = add_bytes("the workspace", context.workspace_bytes);
  if (call.loss != nullptr) {
    loss_ = &buffers_.emplace_back("the loss", pb::float64, pb::Shape{});
    call_.loss = loss_->as<double>().data();
  }

  context_.state = &step_state();
  context_.workspace = workspace_->bytes().data();
  call_.inputs = inputs_.data();
  call_.parameters = parameters_.data();
  call_.parameter_copies = copies_.data();
  call_.input_gradients = input_gradients_.data();
  call_.parameter_gradients = parameter_gradients_.data();
  call_.output = &output_view_;
  call_.output_gradient = &output_gradient_view_;
  call_.saved = saved_->bytes().data();
}

Buffer* LayerRun::adopt(const std::string& name, PbTensor& view) {
  if (view.data == nullptr) {
    return nullptr;
  }
  Buffer& buffer = buffers_.emplace_back(name, view);
  view = buffer.tensor();
  return &buffer;
}

Buffer* LayerRun::add_bytes(const char* name, uint64_t bytes) {
  return &buffers_.emplace_back(name, pb::uint8, pb::Shape{static_cast<int64_t>(bytes)});
}

void LayerRun::forward() const {
  const std::vector<PbTensor> no_inputs = absent(input_gradients_);
  const std::vector<PbTensor> no_parameters = absent(parameter_gradients_);
  const std::vector<PbTensor> no_output = absent({output_gradient_view_});
  PbLayerCall call = call_;
  call.input_gradients = no_inputs.data();
  call.parameter_gradients = no_parameters.data();
  call.output_gradient = no_output.data();
  call_slot(layer_.slot("forward"), layer_.table.forward, layer_.self, &context_, &call);
}

void LayerRun::backward() const {
  call_slot(layer_.slot("backward"), layer_.table.backward, layer_.self, &context_, &call_);
}

void LayerRun::run() const {
  std::vector<Buffer*> cleared = results();
  cleared.insert(cleared.end(), {saved_, workspace_});
  for (const Buffer* buffer : cleared) {
    std::ranges::fill(buffer->bytes(), 0);
  }
  if (goes_forward()) {
    forward();
  }
  if (goes_backward_) {
    backward();
  }
}

void LayerRun::deliver() const {
  for (const auto& [buffer, target] : deliveries_) {
    std::memcpy(target, buffer->bytes().data(), buffer->bytes().size());
  }
  if (loss_ != nullptr) {
    *callers_loss_ += loss_->as<double>().front();
  }
}

std::vector<Operand> LayerRun::operands(bool in_backward) const {
  const bool follows_forward = in_backward && goes_forward();
  std::vector<Operand> all{{workspace_, Right::scratch},
                           {saved_, follows_forward ? Right::read : Right::scratch}};
  for (Buffer* buffer : read_) {
    all.push_back({buffer, Right::read});
  }
  if (output_ != nullptr) {
    all.push_back({output_, in_backward ? Right::read : Right::overwrite});
  }
  for (size_t i = 0; in_backward && i < variables_.size(); ++i) {
    all.push_back({variables_[i].gradient, Right::overwrite});
  }
  if (loss_ != nullptr) {
    all.push_back({loss_, Right::update});
  }
  return all;
}

std::vector<Buffer*> LayerRun::results() const {
  std::vector<Buffer*> all{output_, loss_};
  std::erase(all, nullptr);
  for (const Variable& variable : variables_) {
    all.push_back(variable.gradient);
  }
  return all;
}

}  // namespace plugbench::check
