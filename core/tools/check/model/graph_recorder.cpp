#include "core/tools/check/model/graph_recorder.hpp"

#include <bit>
#include <format>
#include <plugbench/growable.hpp>

namespace plugbench::check {
namespace {

// The recorder's address travels as an option, since `describe` has no other argument for it.
constexpr const char* recorder_key = "check.recorder";

std::string call_text(std::string_view op, const char* name, const PbNode* inputs, int64_t count) {
  return std::format("{} '{}' of nodes {}", op, name != nullptr ? name : "",
                     pb::to_string(pb::Shape(inputs, inputs + count)));
}

Bytes bytes_of(const PbTensor& tensor) {
  const auto* first = static_cast<const uint8_t*>(tensor.data);
  return {first, first + pb::Tensor(tensor).count() * pb::size_of(tensor.type)};
}

void copy_back(const std::vector<const GuardedBuffer*>& copies, const PbTensor* originals) {
  for (size_t i = 0; i < copies.size(); ++i) {
    std::ranges::copy(copies[i]->bytes(), static_cast<uint8_t*>(originals[i].data));
  }
}

// What the network gets in place of the back end's graph.
struct GraphProxy {
  static GraphProxy& of(void* self) { return *static_cast<GraphProxy*>(self); }
  PbGraph table();

  GraphRecorder& recorder;
  const PbGraph& inner;
};

// What the back end gets in place of a custom layer.
struct LayerProxy {
  static LayerProxy& of(void* self) { return *static_cast<LayerProxy*>(self); }

  static void destroy(void* self) {
    const std::unique_ptr<LayerProxy> owned(&of(self));
    const CustomLayer& layer = owned->layer;
    call_plugin(layer.slot("destroy"), [&] { layer.table.destroy(layer.self); });
  }

  static PbStatus plan(void* self, const PbLayerRequest* request, const PbLayerPlan** plan,
                       const PbError* error) {
    GraphRecorder::Record& record = of(self).recorder.record;
    CustomLayer& layer = of(self).layer;
    if (layer.name.empty()) {
      layer.name = "layer" + std::to_string(++record.unnamed_layers);
    }
    layer.input_count = request->input_count;
    const PbStatus status = pb::guard(error, [&] {
      call_slot(layer.slot("plan"), layer.table.plan, layer.self, request, plan);
      layer.plan = *plan != nullptr ? pb::copy_of(*plan) : PbLayerPlan{};
      ++record.planned_layers;
      if (layer.table.expand != nullptr) {
        record.expandable_layers.insert(layer.name);
      }
    });
    record.declined = record.declined || status == PB_UNSUPPORTED;
    return status;
  }

  template <bool Backward>
  static PbStatus pass(void* self, const PbContext* context, const PbLayerCall* original,
                       const PbError* error) {
    return pb::guard(error, [&] {
      // Verification's reference device has one thread, and the layer has planned for that.
      const PbContext ordered = context->thread_count == pool_threads
                                    ? context_with(TaskOrder::forwards, *context)
                                    : *context;
      CustomLayer& layer = of(self).layer;
      const bool is_first = !Backward || layer.ends_in_loss();
      if (is_first) {
        layer.first_states.clear();
        std::ranges::transform(std::span(original->states, layer.plan.state_count),
                               std::back_inserter(layer.first_states), bytes_of);
      }
      if (of(self).recorder.inspect) {
        LayerCall inspected(layer, ordered, *original, Backward);
        of(self).recorder.inspect(inspected);
      }
      const LayerCall call(layer, ordered, *original, Backward);
      call.run();
      for (const LayerCall::Variable& variable : call.variables) {
        std::ranges::copy(variable.gradient->bytes(), static_cast<uint8_t*>(variable.destination));
      }
      if (!Backward) {
        copy_back(call.outputs, original->output);
      }
      if (is_first) {
        copy_back(call.states, original->states);
      }
      if (call.loss != nullptr) {
        *original->loss += *call.arguments.loss;
      }
    });
  }

  static PbStatus expand(void* self, const PbGraph* graph, const PbNode* inputs, int64_t count,
                         PbNode* result, const PbError* error) {
    return pb::guard(error, [&] {
      const CustomLayer& layer = of(self).layer;
      GraphProxy proxy{of(self).recorder, *graph};
      const PbGraph outer = proxy.table();
      call_slot("'expand' of a custom layer", layer.table.expand, layer.self, &outer, inputs, count,
                result);
    });
  }

  GraphRecorder& recorder;
  CustomLayer layer;
  PbLayerInterface table{layer.table.size,
                         layer.table.flags,
                         destroy,
                         plan,
                         layer.table.forward != nullptr ? pass<false> : nullptr,
                         layer.table.backward != nullptr ? pass<true> : nullptr,
                         layer.table.expand != nullptr ? expand : nullptr,
                         layer.table.output_count};
};

// Owns the plugin's source, and has it write to a guarded buffer.
PbWeightSource guarded_source(const std::string& weight, const PbWeightSource* written) {
  struct SourceProxy {
    std::string name;
    PbWeightSource source;
  };
  const PbWeightSource source = copy_table(written);
  check_filled("the source of '" + weight + "'", "PB_WEIGHT_SOURCE_SIZE", {{"read", source.read}});
  const auto destroy = [](void* self) {
    const std::unique_ptr<SourceProxy> owned(static_cast<SourceProxy*>(self));
    if (const PbWeightSource& inner = owned->source; inner.destroy != nullptr) {
      call_plugin("'destroy' of " + owned->name, [&] { inner.destroy(inner.self); });
    }
  };
  const auto read = [](void* self, int64_t first, int64_t count, float* values,
                       const PbError* error) {
    return pb::guard(error, [&] {
      const SourceProxy& proxy = *static_cast<SourceProxy*>(self);
      const std::string slot = "'read' of " + proxy.name;
      const GuardedBuffer piece("the values", pb::float32, {count});
      check_access(slot, {{&piece, Access::overwrite}}, [&] {
        call_slot(slot, proxy.source.read, proxy.source.self, first, count,
                  piece.as<float>().data());
      });
      std::ranges::copy(piece.as<float>(), values);
    });
  };
  return {PB_WEIGHT_SOURCE_SIZE, new SourceProxy{"the source of '" + weight + "'", source}, destroy,
          read};
}

PbGraph GraphProxy::table() {
  PbGraph outer{PB_GRAPH_SIZE, this};
  outer.add = [](void* self, const char* op, const char* name, const PbNode* inputs, int64_t count,
                 const PbValues* attributes, PbNode* result, const PbError* error) {
    return pb::guard(error, [&] {
      const auto& [owner, graph] = of(self);
      std::string& text = owner.record.calls.emplace_back(call_text(op, name, inputs, count));
      const pb::Options options(attributes);
      for (const auto& [key, value] : options.all()) {
        text += ", " + key + "=" + value_to_text(value);
      }
      pb::call(graph.add, graph.self, op, name, inputs, count, attributes, result);
    });
  };
  outer.add_layer = [](void* self, const PbLayerInterface* written, void* layer, const char* name,
                       const PbNode* inputs, int64_t count, PbNode* result, const PbError* error) {
    return pb::guard(error, [&] {
      const auto& [owner, graph] = of(self);
      owner.record.calls.push_back(call_text("layer", name, inputs, count));
      const PbLayerInterface slots = copy_table(written);
      check_filled("the table of a custom layer", "PB_LAYER_INTERFACE_SIZE",
                   {{"destroy", slots.destroy}, {"plan", slots.plan}});
      auto* proxy = new LayerProxy{owner, {name != nullptr ? name : "", slots, layer}};
      pb::call(graph.add_layer, graph.self, &proxy->table, proxy, name, inputs, count, result);
    });
  };
  outer.shape = [](void* self, PbNode node, int64_t* rank, const int64_t** shape,
                   const PbError* error) {
    return of(self).inner.shape(of(self).inner.self, node, rank, shape, error);
  };
  outer.type = [](void* self, PbNode node, PbType* type, const PbError* error) {
    return of(self).inner.type(of(self).inner.self, node, type, error);
  };
  outer.evaluate = [](void* self, PbNode node, const double** values, const PbError* error) {
    return of(self).inner.evaluate(of(self).inner.self, node, values, error);
  };
  outer.phase = inner.phase;
  outer.load_weight = [](void* self, const char* name, const PbWeightSource* source,
                         const PbError* error) {
    return pb::guard(error, [&] {
      const auto& [owner, graph] = of(self);
      owner.record.calls.push_back(call_text("load_weight", name, nullptr, 0));
      const PbWeightSource guarded = guarded_source(name != nullptr ? name : "", source);
      pb::call(graph.load_weight, graph.self, name, &guarded);
    });
  };
  return outer;
}

}  // namespace

GraphRecorder::GraphRecorder(const PbNetworkInterface& network, const pb::Options& options)
    : network_(network),
      network_options_(options),
      backend_options_(pb::Options(options)
                           .set(recorder_key, std::bit_cast<int64_t>(this))
                           .set("verify.by_layer", true)) {}

const PbNetworkInterface* GraphRecorder::table() {
  static constexpr PbNetworkInterface table{
      PB_NETWORK_INTERFACE_SIZE,
      [](const PbGraph* graph, const PbValues* options, const PbError* error) {
        return pb::guard(error, [&] {
          auto& self = *std::bit_cast<GraphRecorder*>(pb::Options(options).integer(recorder_key));
          self.record = {};
          GraphProxy proxy{self, *graph};
          const PbGraph outer = proxy.table();
          call_slot("'describe'", self.network_.describe, &outer, self.network_options_.get());
        });
      }};
  return &table;
}

LayerCall::LayerCall(const CustomLayer& called, const PbContext& given, const PbLayerCall& original,
                     bool backward)
    : layer(called),
      goes_backward(backward),
      goes_forward(!backward || !called.ends_in_loss()),
      context(pb::copy_of(&given)),
      arguments(pb::copy_of(&original)) {
  const auto add_variable = [&](const std::string& name, PbTensor& view, PbTensor& gradient_view) {
    void* destination = gradient_view.data;
    const GuardedBuffer* value = read_only_.emplace_back(copy_values(name, view));
    if (const GuardedBuffer* gradient = copy_values("the gradient of " + name, gradient_view)) {
      variables.push_back({value, gradient, destination});
    }
  };
  const auto inputs = copy_views(arguments.inputs, layer.input_count);
  const auto input_gradients = copy_views(arguments.input_gradients, layer.input_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    add_variable("input " + std::to_string(i + 1), inputs[i], input_gradients[i]);
  }
  const auto parameters = copy_views(arguments.parameters, layer.plan.parameter_count);
  const auto copies = copy_views(arguments.parameter_copies, layer.plan.parameter_count);
  const auto gradients = copy_views(arguments.parameter_gradients, layer.plan.parameter_count);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::string name = "parameter '" + std::string(layer.plan.parameters[i]->name) + "'";
    const bool has_copy = copies[i].data != parameters[i].data;
    add_variable(name, parameters[i], gradients[i]);
    if (has_copy) {
      read_only_.push_back(copy_values("the 16-bit copy of " + name, copies[i]));
    } else {
      copies[i] = parameters[i];
    }
  }
  const auto state_views = copy_views(arguments.states, layer.plan.state_count);
  for (size_t i = 0; i < state_views.size(); ++i) {
    states.push_back(
        copy_values("state '" + std::string(layer.plan.states[i]->name) + "'", state_views[i]));
  }
  const auto output_views = copy_views(arguments.output, layer.output_count());
  const auto gradient_views = copy_views(arguments.output_gradient, layer.output_count());
  for (size_t i = 0; i < output_views.size(); ++i) {
    const std::string name =
        output_views.size() == 1 ? "the output" : "output " + std::to_string(i + 1);
    outputs.push_back(copy_values(name, output_views[i]));
    output_gradients.push_back(copy_values(name + "'s gradient", gradient_views[i]));
  }
  std::erase(outputs, nullptr);
  std::erase(output_gradients, nullptr);
  state_ = add_bytes("the step state", sizeof(PbStepState));
  step_state() = pb::copy_of(given.state);
  context.state = &step_state();
  read_only_.insert(read_only_.end(), output_gradients.begin(), output_gradients.end());
  read_only_.push_back(state_);
  std::erase(read_only_, nullptr);
  saved_ = add_bytes("'saved'", layer.plan.saved_bytes);
  arguments.saved = saved_->bytes().data();
  workspace_ = add_bytes("the workspace", given.workspace_bytes);
  context.workspace = workspace_->bytes().data();
  if (original.loss != nullptr) {
    loss = &buffers_.emplace_back("the loss", pb::float64, pb::Shape{});
    arguments.loss = loss->as<double>().data();
  }
}

std::span<PbTensor> LayerCall::copy_views(const PbTensor*& views, int64_t count) {
  views = views_.emplace_back(views, views + count).data();
  return views_.back();
}

const GuardedBuffer* LayerCall::copy_values(const std::string& name, PbTensor& view) {
  if (view.data == nullptr) {
    return nullptr;
  }
  const GuardedBuffer& buffer = buffers_.emplace_back(name, view.type, pb::Tensor(view).shape());
  std::memcpy(buffer.bytes().data(), view.data, buffer.bytes().size());
  view = buffer.tensor();
  return &buffer;
}

const GuardedBuffer* LayerCall::add_bytes(const char* name, uint64_t bytes) {
  return &buffers_.emplace_back(name, pb::uint8, pb::Shape{static_cast<int64_t>(bytes)});
}

void LayerCall::reset_states() const {
  for (size_t i = 0; i < states.size(); ++i) {
    std::ranges::copy(layer.first_states[i], states[i]->bytes().begin());
  }
}

void LayerCall::forward() const {
  reset_states();
  // The forward pass is given no gradients.
  std::deque<std::vector<PbTensor>> absent;
  const auto hide = [&](const PbTensor*& views, int64_t count) {
    for (PbTensor& view : absent.emplace_back(views, views + count)) {
      view.data = nullptr;
    }
    views = absent.back().data();
  };
  PbLayerCall call = arguments;
  hide(call.input_gradients, layer.input_count);
  hide(call.parameter_gradients, layer.plan.parameter_count);
  hide(call.output_gradient, layer.output_count());
  call_slot(layer.slot("forward"), layer.table.forward, layer.self, &context, &call);
}

void LayerCall::backward() const {
  if (!goes_forward) {
    reset_states();
  }
  call_slot(layer.slot("backward"), layer.table.backward, layer.self, &context, &arguments);
}

void LayerCall::run() const {
  std::ranges::for_each(results(), &GuardedBuffer::clear);
  saved_->clear();
  workspace_->clear();
  if (goes_forward) {
    forward();
  }
  if (goes_backward) {
    backward();
  }
}

std::vector<Operand> LayerCall::operands(bool in_backward) const {
  std::vector<Operand> all{{workspace_, Access::scratch},
                           {saved_, in_backward && goes_forward ? Access::read : Access::scratch}};
  for (const GuardedBuffer* buffer : read_only_) {
    all.push_back({buffer, Access::read});
  }
  for (const GuardedBuffer* output : outputs) {
    all.push_back({output, in_backward ? Access::read : Access::overwrite});
  }
  for (const GuardedBuffer* state : states) {
    all.push_back({state, in_backward && goes_forward ? Access::read : Access::update});
  }
  for (size_t i = 0; in_backward && i < variables.size(); ++i) {
    all.push_back({variables[i].gradient, Access::overwrite});
  }
  all.push_back({loss, Access::update});
  std::erase_if(all, [](const Operand& operand) { return operand.buffer == nullptr; });
  return all;
}

std::vector<const GuardedBuffer*> LayerCall::results() const {
  std::vector all = outputs;
  all.insert(all.end(), states.begin(), states.end());
  if (loss != nullptr) {
    all.push_back(loss);
  }
  std::ranges::transform(variables, std::back_inserter(all), &Variable::gradient);
  return all;
}

}  // namespace plugbench::check
