#include "plugins/backends/passes/lowering.hpp"

#include <algorithm>

#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

bool is_same_view(const Tensor& a, const Tensor& b) {
  if (a.shape != b.shape || a.type != b.type || a.offset != b.offset) {
    return false;
  }
  const Loops loops = loops_over({a, b});
  return loops.strides[0] == loops.strides[1];
}

void place_planar(Placement& to) {
  Call call{to.node().op, to.node().attributes};
  for (size_t i = 0; i < to.node().inputs.size(); ++i) {
    call.inputs.push_back(to.dense(i, is_real(to.type(i)) ? to.formats.compute : to.type(i)));
  }
  for (size_t i = 0; i < to.node().results.size(); ++i) {
    call.results.push_back(to.result(i));
  }
  to.emit(call);
}

void place(Placement& to) {
  (to.node().op->place != nullptr ? to.node().op->place : place_planar)(to);
}

// Gives an op whatever it asks for, and keeps the call that it makes.
class Preview final : public Placement {
 public:
  Preview(const Graph& graph, const Node& placed, const Formats& chosen)
      : Placement(chosen), node_(placed), given_(graph.call_of(placed, chosen)) {}

  [[nodiscard]] const Node& node() const override { return node_; }
  [[nodiscard]] PbType type(size_t input) const override { return peek(input).type; }
  [[nodiscard]] Tensor peek(size_t input) const override { return given_.inputs[input]; }
  Tensor view(size_t input, PbType type) override { return dense(input, type, peek(input).layout); }
  Tensor dense(size_t input, PbType type, Layout layout) override {
    const Tensor given = peek(input);
    return given ? Tensor{given.shape, type, layout, given.buffer} : given;
  }
  Tensor result(size_t index, Layout layout) override {
    Tensor tensor = given_.results[index];
    tensor.layout = layout;
    return tensor;
  }
  Tensor result(size_t index, const std::vector<size_t>& order) override {
    const Tensor& tensor = given_.results[index];
    return tensor.viewed(tensor.shape, dense_strides(tensor.shape, order));
  }
  void alias(size_t /*index*/, const Tensor& /*tensor*/) override {}
  void emit(Call call, const std::vector<size_t>& /*overwritable*/) override {
    made = std::move(call);
  }
  void copy(size_t /*input*/, const Tensor& /*target*/) override {}

  Call made;

 private:
  const Node& node_;
  Call given_;
};

}  // namespace

Call preview_call(const Graph& graph, const Node& node, const Formats& formats) {
  Preview preview(graph, node, formats);
  place(preview);
  return std::move(preview.made);
}

Lowering::Lowering(const Graph& graph, const Formats& chosen, ModelTensors& shared, Device& target,
                   const Settings& asked)
    : Placement(chosen),
      tensors(shared),
      device(target),
      settings(asked),
      graph_(graph),
      prepares_(std::ranges::count(graph.nodes, Pass::prepare, &Node::pass) > 0) {
  program_.phase = settings.phase;
  program_.outputs.resize(settings.phase == PB_PHASE_TRAIN ? 0 : graph.outputs.size());
}

Program Lowering::lower() {
  aim_at_gradients();
  const auto end = static_cast<NodeId>(graph_.nodes.size());
  for (id_ = 0; id_ < end && node().pass != Pass::decode; ++id_) {
    lower_node();
  }
  const size_t steps_before = program_.steps.size();
  if (id_ < end) {
    begin_decoding();
  }
  for (; id_ < end; ++id_) {
    lower_node();
  }
  program_.decode_steps = program_.steps.size() - steps_before;
  return std::move(program_);
}

// A round finds the state that the round before it left, and not the prompt's.
void Lowering::begin_decoding() {
  program_.decode_rounds = graph_.new_tokens - 1;
  for (auto& [buffer, version] : versions_) {
    ++version;
  }
}

std::string Lowering::contents_of(BufferId buffer) const {
  const auto version = versions_.find(buffer);
  return std::to_string(buffer) +
         (version != versions_.end() ? "v" + std::to_string(version->second) : "");
}

void Lowering::aim_at_gradients() {
  for (const Node& each : graph_.nodes) {
    if (!each.is("weight_gradient")) {
      continue;
    }
    Value value = each.inputs[0];
    Tensor target = tensors.weights[each.attributes.integer("index")].gradient;
    while (graph_.producer(value).is("reshape") && target.is_in(Layout::planar)) {
      value = graph_.producer(value).inputs[0];
      target = target.reshaped(graph_.type_of(value).shape);
    }
    targets_.emplace(value, target);
  }
}

void Lowering::lower_node() {
  const Node& current = node();
  const auto index = [&] { return static_cast<size_t>(current.attributes.integer("index")); };
  const auto bind = [&](Tensor whole, bool lasts) {
    whole.constant = lasts && settings.phase != PB_PHASE_TRAIN;
    wholes_[whole.buffer] = values_[{id_, 0}] = whole;
    return whole.buffer;
  };
  if (current.is("input")) {
    scales_[bind(tensors.fields[index()], false)] = graph_.fields[index()].scale;
  } else if (current.is("parameter")) {
    masters_[bind(tensors.weights[index()].master, true)] = index();
  } else if (current.is("constant")) {
    const ValueType& value = current.results[0];
    std::vector<double> values = current.attributes.reals("values");
    const std::string bits(reinterpret_cast<const char*>(values.data()),
                           values.size() * sizeof(double));
    auto& [kept, contents] = tensors.constants[pb::to_string(value.type) + " " + bits];
    if (!kept) {
      kept = tensors.buffers.add(Storage::persistent, value.shape, value.type);
      contents = std::move(values);
    }
    bind(kept.reshaped(value.shape), true);
  } else if (current.is("loop_state")) {
    const auto& [shape, type] = current.results[0];
    versions_[bind(tensors.buffers.add(Storage::persistent, shape, type), false)] = 0;
  } else if (current.is("output")) {
    program_.outputs[index()] = dense(0, pb::float32);
  } else if (current.is("weight_gradient")) {
    if (const Tensor& target = tensors.weights[index()].gradient; peek(0).buffer != target.buffer) {
      copy(0, target);
    }
  } else if (current.is("streamed_matmul") || current.is("streamed_gather")) {
    lower_streamed(*this, graph_.weights[index()]);
  } else if (current.custom) {
    lower_custom(*this);
  } else {
    place(*this);
  }
}

PbType Lowering::type(size_t input) const {
  return node().inputs[input] ? graph_.type_of(node().inputs[input]).type : PbType{};
}

Tensor Lowering::peek(size_t input) const {
  return node().inputs[input] ? values_.at(node().inputs[input]) : Tensor{};
}

Tensor Lowering::view(size_t input, PbType type) {
  return node().inputs[input] ? retyped(peek(input), type) : Tensor{};
}

Tensor Lowering::dense(size_t input, PbType type, Layout layout) {
  const Tensor given = peek(input);
  if (!given) {
    return {};
  }
  Tensor found;
  if (given.is_in(layout) && given.offset * pb::size_of(type) % alignment_bytes == 0) {
    found = retyped(given, type);
  } else {
    const std::string key = contents_of(given.buffer) + "+" + std::to_string(given.offset) +
                            pb::to_string(given.shape) + pb::to_string(given.strides()) +
                            pb::to_string(type) + std::to_string(static_cast<int>(layout));
    Tensor& copied = copies_[key];
    // A copy that each step makes does not yet exist when the model is prepared.
    if (!copied || (node().pass == Pass::prepare && !copied.constant)) {
      copied = fresh_copy(given, type, layout);
      emit_copy(given, copied);
    }
    found = copied;
  }
  found.layout = layout;
  return found;
}

// The whole buffer is converted, so that all views of it share one copy.
Tensor Lowering::retyped(const Tensor& tensor, PbType type) {
  const auto master = masters_.find(tensor.buffer);
  const bool is_master = master != masters_.end();
  // The reference's kernels read any type, and need no second copy of each weight.
  if ((tensor.type == type && pending_scale(tensor) == 1) ||
      (is_master && type == pb::float64 && !node().custom)) {
    return tensor;
  }
  Tensor whole = wholes_.at(tensor.buffer);
  Tensor converted = tensor;
  converted.type = type;
  // The optimizer keeps a trained weight's 16-bit copy up to date.
  if (is_master && formats.is_narrow() && type == formats.compute &&
      graph_.weights[master->second].trained) {
    Tensor& kept = tensors.weights[master->second].copy;
    kept = kept ? kept : tensors.buffers.add(Storage::persistent, whole.shape, type, whole.layout);
    converted.buffer = kept.buffer;
    wholes_[kept.buffer] = kept;
    wholes_[kept.buffer].constant = tensor.constant;
    return converted;
  }
  Tensor& copied = copies_[contents_of(tensor.buffer) + " " + pb::to_string(type)];
  if (!copied) {
    copied = fresh_copy(whole, type, whole.layout);
    copied.view_strides = wholes_[copied.buffer].view_strides = whole.view_strides;
    emit_copy(whole, copied);
  }
  converted.buffer = copied.buffer;
  converted.constant = copied.constant;
  return converted;
}

Tensor Lowering::fresh_copy(const Tensor& source, PbType type, Layout layout) {
  Tensor tensor = tensors.buffers.add(Storage::arena, source.shape, type, layout);
  const bool repeats = source.bytes() < source.count() * 1ULL * pb::size_of(source.type);
  tensor.constant = prepares_ && source.constant && (!repeats || node().pass == Pass::prepare);
  return wholes_[tensor.buffer] = tensor;
}

Tensor Lowering::result(size_t index, Layout layout) {
  if (!node().results[index]) {
    return {};
  }
  Tensor tensor = result(index, Tensor{node().results[index].shape, {}, layout}.memory_order());
  tensor.layout = layout;
  alias(index, tensor);
  return tensor;
}

Tensor Lowering::result(size_t index, const std::vector<size_t>& order) {
  const auto& [shape, type] = node().results[index];
  Tensor tensor = Tensor{shape, type}.viewed(shape, dense_strides(shape, order));
  const auto target = targets_.find({id_, static_cast<int32_t>(index)});
  tensor.buffer = target != targets_.end() && is_same_view(tensor, target->second)
                      ? target->second.buffer
                      : tensors.buffers.add(Storage::arena, shape, type).buffer;
  tensor.constant = node().pass == Pass::prepare;
  wholes_[tensor.buffer] = tensor;
  alias(index, tensor);
  return tensor;
}

void Lowering::alias(size_t index, const Tensor& tensor) {
  values_[{id_, static_cast<int32_t>(index)}] = tensor;
}

void Lowering::emit(Call call, const std::vector<size_t>& overwritable) {
  // No kernel may find what it writes under an operand that it reads in another way.
  const auto can_overwrite = [&](const Tensor& source) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.inputs[i].buffer == source.buffer &&
          (std::ranges::count(overwritable, i) == 0 ||
           !is_same_view(call.inputs[i], call.results[0]))) {
        return false;
      }
    }
    return true;
  };
  std::vector<std::pair<Tensor, Tensor>> pairs;
  for (const size_t input : overwritable) {
    if (call.inputs[input] && call.results[0] && can_overwrite(call.inputs[input])) {
      pairs.emplace_back(call.inputs[input], call.results[0]);
    }
  }
  for (const Tensor& written : call.results) {
    if (const auto version = versions_.find(written.buffer); version != versions_.end()) {
      ++version->second;
    }
  }
  // A kernel that runs once gains nothing by packing its operands.
  for (Tensor& input : call.inputs) {
    input.constant = input.constant && node().pass != Pass::prepare;
  }
  program_.steps.push_back(step_of(node().layer, node().pass, std::move(call)));
  program_.steps.back().overwritable = std::move(pairs);
}

void Lowering::copy(size_t input, const Tensor& target) {
  emit_copy(peek(input), target);
}

void Lowering::emit_copy(const Tensor& source, const Tensor& target) {
  const bool goes_forward = node().pass == Pass::forward || node().pass == Pass::decode;
  const Pass pass = target.constant ? Pass::prepare : (goes_forward ? node().pass : Pass::backward);
  program_.steps.push_back(
      step_of(node().layer, pass, Convert{pending_scale(source), source, target}.call()));
}

double Lowering::pending_scale(const Tensor& tensor) const {
  const auto found = scales_.find(tensor.buffer);
  return found != scales_.end() ? found->second : 1;
}

void Lowering::emit_kernel(Kernel kernel, Tensors operands, double flops, LayerCall subject) {
  std::erase_if(operands, std::logical_not<>());
  program_.steps.push_back(
      {node().layer, node().pass, std::move(kernel), std::move(operands), {}, flops});
  program_.steps.back().subject = std::move(subject);
}

}  // namespace engine
