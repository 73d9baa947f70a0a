#include "plugins/backends/runtime/compiled_model.hpp"

#include <cmath>
#include <format>
#include <set>

#include "plugins/backends/passes/memory_plan.hpp"
#include "plugins/backends/passes/passes.hpp"
#include "plugins/backends/runtime/describe.hpp"
#include "plugins/backends/runtime/initializer.hpp"
#include "plugins/backends/runtime/transfer.hpp"

namespace engine {
namespace {

bool is_cpu(const Device& device) {
  return device.context().device.type == PB_DEVICE_CPU;
}

// From the nodes that a phase needs to the nodes that the device will run.
Graph run_passes(Graph graph, const Formats& formats, const Device& device,
                 const Settings& settings, bool fuses) {
  const HasKernel has_kernel = [&](const Graph& whole, const Node& node) {
    return device.has_kernel(preview_call(whole, node, formats), settings);
  };
  const bool training = settings.phase == PB_PHASE_TRAIN;
  graph = fold_constants(std::move(graph), formats);
  if (fuses) {
    graph = recognize(drop_unneeded(std::move(graph)), formats, has_kernel, training);
  }
  graph = widen_masks(std::move(graph), formats, has_kernel);
  if (training) {
    // Enough rows to keep the device busy, and to dwarf each block's passes over the weight.
    const HeadBlocks blocks = is_cpu(device) ? HeadBlocks{512} : HeadBlocks{8192, 64};
    graph = add_backward_in_blocks(expand_missing(std::move(graph), formats, has_kernel, true),
                                   formats, fuses ? blocks : HeadBlocks{});
  }
  graph = expand_missing(prune(std::move(graph)), formats, has_kernel, false);
  graph = prune(fold_constants(std::move(graph), formats));
  if (!fuses) {
    return graph;
  }
  graph = fuse_epilogues(training ? std::move(graph) : mark_prepared(std::move(graph)), has_kernel);
  // A GPU's products are so fast that the further passes over memory would show in the step.
  const bool recomputes = training && is_cpu(device);
  return fuse_chains(recomputes ? recompute_cheap_values(std::move(graph)) : std::move(graph),
                     has_kernel);
}

// Verification runs the steps that prepare among the timed ones, and so could not see this fault.
void check_preparation_stands_alone(const Program& program) {
  std::set<BufferId> timed;
  for (const Step& step : program.steps) {
    const auto* call = std::get_if<Call>(&step.work);
    if (call == nullptr) {
      continue;
    }
    const auto is_timed = [&](const Tensor& input) {
      return input && timed.contains(input.buffer);
    };
    if (step.pass == Pass::prepare && std::ranges::any_of(call->inputs, is_timed)) {
      throw in_step(step,
                    pb::Error("it is prepared from a value that only a step computes; this is "
                              "a fault in plugbench, which 'fusion: false' avoids"));
    }
    for (const Tensor& result : step.pass == Pass::prepare ? Tensors{} : call->results) {
      timed.insert(result.buffer);
    }
  }
}

double bytes_moved(const Step& step) {
  if (const auto* call = std::get_if<Call>(&step.work);
      call != nullptr && call->op->bytes != nullptr) {
    return call->op->bytes(*call);
  }
  double bytes = 0;
  for (const Tensor& operand : step.operands) {
    bytes += static_cast<double>(operand.bytes());
  }
  return bytes;
}

}  // namespace

CompiledModel::CompiledModel(const PbModelRequest& request, Device& device,
                             const PbNetworkInterface& network, Choices& choices)
    : CompiledModel(
          request, device,
          describe(network, request, device.formats(request.context->precision, request.layout)),
          choices) {}

CompiledModel::CompiledModel(const PbModelRequest& request, Device& device, Graph described,
                             Choices& choices)
    : device_(device),
      context_(*request.context),
      replays_((request.flags & PB_MODEL_REPLAY) != 0),
      fast_algorithms_((request.flags & PB_MODEL_FAST_ALGORITHMS) != 0),
      soaks_(pb::Options(request.options).has("measure.soak")),
      formats_(device.formats(context_.precision, request.layout)),
      graph_(
          discount_dead_branches(store_weights(std::move(described), formats_), context_.phase)) {
  if (formats_.compute == pb::float64) {
    context_.precision = PB_PRECISION_FP64;
  }
  add_tensors(request);
  add_plans(request);
  plan_memory();
  // Libraries fail in their own ways on sizes that no machine holds, and tuning would allocate.
  auto needed_bytes = static_cast<double>(persistent_bytes_ + arena_bytes_);
  for (const Tensor& field : tensors_.fields) {
    needed_bytes += static_cast<double>(field.bytes());
  }
  if (needed_bytes > static_cast<double>(device.available_bytes())) {
    return;
  }
  std::vector<Program*> programs;
  programs.reserve(plans_.size());
  for (Plan& plan : plans_) {
    check_preparation_stands_alone(plan.program);
    programs.push_back(&plan.program);
  }
  mark_replaceable(programs, tensors_);
  for (Plan& plan : plans_) {
    compile(plan, choices);
    keep_prepared_values(plan);
  }
  plan_memory();
}

Settings CompiledModel::settings_of(int32_t phase) const {
  return {phase == PB_PHASE_TRAIN ? PB_PHASE_TRAIN : PB_PHASE_INFER, context_.precision,
          fast_algorithms_, soaks_};
}

void CompiledModel::add_plans(const PbModelRequest& request) {
  const auto add_plan = [&](int32_t phase) {
    Graph graph = run_passes(select_phase(graph_, phase), formats_, device_, settings_of(phase),
                             (request.flags & PB_MODEL_FUSION) != 0);
    plans_.push_back(
        {phase, Lowering(graph, formats_, tensors_, device_, settings_of(phase)).lower()});
    return graph;
  };
  forward_macs_ = std::llround(count_macs(graph_, context_.phase, formats_) /
                               static_cast<double>(request.batch_size));
  const Graph timed = add_plan(context_.phase);
  notes_ = timed.notes;
  if (context_.phase == PB_PHASE_GENERATE) {
    Program& request_steps = plans_.front().program;
    for (Step& step : std::span(request_steps.steps).first(request_steps.first_decode_step())) {
      step.pass = step.pass == Pass::prepare ? step.pass : Pass::prefill;
    }
  }
  if (context_.phase != PB_PHASE_TRAIN) {
    return;
  }
  if ((request.flags & PB_MODEL_EVALUATES) != 0) {
    add_plan(PB_PHASE_INFER);
  }
  // Last, because an update also writes the 16-bit copies that only inference reads.
  Program& program = plans_.front().program;
  program = add_updates(std::move(program), timed, request, formats_, tensors_, device_,
                        settings_of(PB_PHASE_TRAIN));
}

void CompiledModel::add_tensors(const PbModelRequest& request) {
  block_ = tensors_.buffers.add_bytes(Storage::persistent, sizeof(StepBlock));
  for (const pb::Field& field : graph_.fields) {
    Shape shape = field.shape;
    shape.insert(shape.begin(), request.batch_size);
    tensors_.fields.push_back(tensors_.buffers.add(Storage::field, shape, field.type));
  }
  const PbOptimizerInterface* optimizer = request.optimizer_table;
  for (const Weight& weight : graph_.weights) {
    const auto add = [&](Storage storage, PbType type) {
      return tensors_.buffers.add(storage, weight.shape, type, weight.layout);
    };
    if (weight.is_stored()) {
      const bool is_held = !weight.streamed && weight.borrowed == nullptr;
      tensors_.weights.push_back({tensors_.buffers.add_bytes(
          is_held ? Storage::persistent : Storage::field, weight.matrix().bytes())});
      continue;
    }
    WeightTensors tensors{add(Storage::persistent, pb::float32)};
    if (weight.trained && context_.phase == PB_PHASE_TRAIN) {
      const int64_t slots = optimizer != nullptr ? optimizer->state_count(request.optimizer) : 0;
      for (int64_t slot = 0; slot < slots; ++slot) {
        tensors.state.push_back(add(Storage::persistent, pb::float32));
      }
    }
    tensors_.weights.push_back(std::move(tensors));
  }
  // Side by side, as a Bucket needs them.
  const Storage storage =
      optimizer == nullptr || request.replicas != nullptr ? Storage::persistent : Storage::arena;
  for (size_t i = 0; i < tensors_.weights.size() && context_.phase == PB_PHASE_TRAIN; ++i) {
    if (const Weight& weight = graph_.weights[i]; weight.trained) {
      tensors_.weights[i].gradient =
          tensors_.buffers.add(storage, weight.shape, pb::float32, weight.layout);
    }
  }
}

void CompiledModel::plan_memory() {
  persistent_bytes_ = plan_persistent(tensors_.buffers);
  arena_bytes_ = 0;
  // Only one program runs at a time, so they share the arena.
  for (const Plan& plan : plans_) {
    arena_bytes_ = std::max(
        arena_bytes_, plan_arena(plan.program, tensors_.buffers, replays_ && !is_cpu(device_)));
  }
}

void CompiledModel::compile(Plan& plan, Choices& choices) {
  Choices untimed;
  int64_t timed_steps = 0;
  for (Step& step : plan.program.steps) {
    const bool is_timed = step.pass != Pass::prepare;
    plan.places.push_back(is_timed ? timed_steps++ : -1);
    try {
      const auto* call = std::get_if<Call>(&step.work);
      plan.kernels.push_back(call != nullptr ? choose(device_, *call, settings_of(plan.phase),
                                                      is_timed ? choices : untimed)
                                             : std::get<Kernel>(step.work));
    } catch (const pb::Error& error) {
      throw in_step(step, error);
    }
    step.workspace =
        tensors_.buffers.add_bytes(Storage::arena, plan.kernels.back().workspace_bytes);
    step.cache = tensors_.buffers.add_bytes(Storage::persistent, plan.kernels.back().cache_bytes);
    packed_.add(step, plan.kernels.back(), tensors_.buffers);
  }
}

// Any other is needed only until the next is made from it, or a kernel has packed it.
void CompiledModel::keep_prepared_values(const Plan& plan) {
  const auto keep = [&](const Tensor& tensor) {
    if (tensor.constant) {
      tensors_.buffers[tensor.buffer].storage = Storage::persistent;
    }
  };
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    if (const Step& step = plan.program.steps[i]; step.pass != Pass::prepare) {
      for (const Tensor& operand : step.operands) {
        if (operand.buffer != plan.kernels[i].cached.buffer ||
            std::ranges::count(step.operands, operand.buffer, &Tensor::buffer) > 1) {
          keep(operand);
        }
      }
    }
  }
  std::ranges::for_each(plan.program.outputs, keep);
}

pb::ModelInfo CompiledModel::info() const {
  pb::ModelInfo info;
  info.memory_bytes = persistent_bytes_ + arena_bytes_;
  for (const Weight& weight : graph_.weights) {
    info.parameters += weight.trained ? pb::element_count(weight.shape) : 0;
    info.weights.push_back({weight.name, weight.shape, weight.trained ? 0 : PB_TENSOR_STATISTIC});
  }
  info.forward_macs = forward_macs_;
  for (const Output& output : graph_.outputs) {
    info.outputs.push_back(
        {output.name, output.shape, output.whole_numbers ? PB_TENSOR_INTEGER : 0});
  }
  info.sample_tokens = graph_.sample_tokens;
  info.new_tokens = graph_.new_tokens;
  const Plan& plan = plans_.front();
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    const Step& step = plan.program.steps[i];
    if (step.pass == Pass::prepare) {
      continue;
    }
    const bool decodes = i >= plan.program.first_decode_step();
    const auto runs = static_cast<double>(decodes ? plan.program.decode_rounds : 1);
    info.kernels.push_back({step.layer, name_of(step.pass), plan.kernels[i].implementation,
                            runs * step.flops, runs * bytes_moved(step),
                            runs * plan.kernels[i].executed_flops});
  }
  return info;
}

void CompiledModel::prepare() {
  const uint64_t bytes = persistent_bytes_ + arena_bytes_;
  if (plans_.front().kernels.size() != plans_.front().program.steps.size()) {
    throw pb::Error(std::format("it needs at least {} bytes; use a smaller batch", bytes),
                    PB_OUT_OF_MEMORY);
  }
  memory_ = allocate(device_, bytes);
  // The arena too, so that the first step does not pay for mapping its pages.
  device_.zero(memory_.get(), bytes);
  for (const Buffer& buffer : tensors_.buffers.all()) {
    const uint64_t base = buffer.storage == Storage::arena ? persistent_bytes_ : 0;
    addresses_.push_back(memory_.get() + base + buffer.offset);
  }
  field_addresses_.resize(tensors_.fields.size());
  StepBlock block;
  block.state.loss_scale = formats_.scales_loss ? StepBlock::first_loss_scale : 1;
  block.raises_loss_scale = !soaks_;
  device_.copy_in(frame().block, &block, sizeof(block));
  if (soaks_) {
    checksums_ = make_checksums(Checksums::Scope::results);
    loss_scale_must_settle_ = formats_.scales_loss && context_.phase == PB_PHASE_TRAIN;
  }
  for (size_t i = 0; i < tensors_.weights.size(); ++i) {
    if (Weight& weight = graph_.weights[i]; weight.borrowed != nullptr) {
      addresses_[tensors_.weights[i].master.buffer] = weight.borrowed;
    } else if (!weight.streamed) {
      set_weight(i, initial_source(weight, context_));
      weight.source = {};  // with whatever file or memory it holds
    }
  }
  for (const auto& entry : tensors_.constants) {
    const Tensor& tensor = entry.second.first;
    const std::vector<double>& contents = entry.second.second;
    pb::dispatch<float, double, int64_t, uint8_t>(tensor.type, [&]<class T>(T) {
      const std::vector<T> values(contents.begin(), contents.end());
      device_.copy_in(frame().at(tensor), values.data(), tensor.bytes());
    });
  }
}

void CompiledModel::set_weight(WeightId id, const WeightSource& source) {
  const WeightTensors& tensors = tensors_.weights.at(id);
  const Weight& weight = graph_.weights[id];
  try {
    if (weight.is_stored()) {
      Weight given = weight;
      given.source = source;
      stored_.write(given, tensors.master, frame());
    } else {
      upload(device_, frame(), tensors, source);
    }
  } catch (const pb::Error& error) {
    throw pb::Error("loading the weight '" + weight.name + "': " + error.what(), error.status());
  }
  packed_.pack(tensors.master, device_, frame());
  caches_are_stale_ = true;
}

Frame CompiledModel::frame() const {
  if (!memory_) {
    throw pb::Error("the model was used before it was prepared");
  }
  Frame result{context_, nullptr, nullptr, addresses_};
  result.block = result.at<StepBlock>(block_);
  result.context.state = &result.block->state;
  return result;
}

void CompiledModel::read(int32_t what, int64_t index, float* values) {
  Tensor source;
  float scale = 1;
  if (what == PB_READ_WEIGHT) {
    source = tensors_.weights.at(index).master;
    if (const Weight& weight = graph_.weights[index]; weight.is_stored()) {
      stored_.read(weight, source, frame(), values);
      return;
    }
    packed_.unpack(source, device_, frame());
  } else if (what == PB_READ_OUTPUT && outputs_are_valid_) {
    source = plans_.back().program.outputs.at(index);
  } else if (what == PB_READ_GRADIENT) {
    const Tensor& gradient = tensors_.weights.at(index).gradient;
    if (gradient && tensors_.buffers[gradient.buffer].storage == Storage::persistent) {
      source = gradient;
      device_.copy_out(&scale, &frame().block->state.gradient_scale, sizeof(scale));
    }
  }
  if (!source) {
    throw pb::Error("the model does not hold the tensor that was asked for");
  }
  download(device_, frame(), source, [=](int64_t at, float value) { values[at] = value * scale; });
}

void CompiledModel::write(int64_t index, const float* values) {
  set_weight(static_cast<WeightId>(index), source_of(values));
}

void CompiledModel::visit_output(size_t index,
                                 const std::function<void(int64_t, float)>& take) const {
  download(device_, frame(), plans_.back().program.outputs[index], take);
}

void CompiledModel::report(const pb::Report& report) {
  for (const std::string& note : notes_) {
    report.note(note);
  }
  const Plan& timed = plans_.front();
  for (size_t i = 0; i < timed.kernels.size(); ++i) {
    if (const Step& step = timed.program.steps[i]; !timed.kernels[i].warning.empty()) {
      report.note(in_step(step, pb::Error(timed.kernels[i].warning)).what());
    }
  }
  report.property("layout", formats_.layout == Layout::planar ? "nchw" : "nhwc");
  report_storage(graph_.weights, formats_, report);
  if (formats_.scales_loss && context_.phase == PB_PHASE_TRAIN) {
    StepBlock block;
    device_.copy_out(&block, frame().block, sizeof(block));
    report.metric("skipped_steps", static_cast<double>(block.skipped_steps));
    report.metric("loss_scale", block.state.loss_scale);
    if (block.skipped_steps > 0 && block.state.update == 0) {
      report.note("every step was skipped, because its gradients overflowed fp16");
    }
  }
  for (size_t i = 0; outputs_are_valid_ && i < graph_.outputs.size(); ++i) {
    visit_output(i, [&](int64_t, float value) {
      if (graph_.outputs[i].finite && !std::isfinite(value)) {
        const std::string output = "its output '" + graph_.outputs[i].name + "'";
        throw pb::Error(graph_.outputs[i].whole_numbers
                            ? "the logits behind " + output + " are not finite"
                            : output + " is not finite",
                        PB_DIVERGED);
      }
    });
  }
}

}  // namespace engine
