#include "plugins/backends/oracle/layer_oracle.hpp"

#include <bit>
#include <plugbench/growable.hpp>
#include <plugbench/layer.hpp>

#include "plugins/backends/oracle/reference_device.hpp"
#include "plugins/backends/runtime/compiled_model.hpp"
#include "plugins/backends/runtime/describe.hpp"

namespace oracle {
namespace {

// The implementation's name of the two layers that surround the one under test.
constexpr const char* harness = "the oracle's harness";

class SteppedModel : public engine::CompiledModel {
 public:
  using CompiledModel::CompiledModel;
  using CompiledModel::step_through;
};

// An input as a parameter, so that its gradient can be read.
struct Source {
  pb::Shape shape;

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& /*request*/) const {
    return {harness, shape, {{"values", shape}}};
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    std::copy_n(pb::Tensor(call.parameters[0]).data<float>(), pb::element_count(shape),
                pb::Tensor(*call.output).data<double>());
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const double* gradient = pb::Tensor(*call.output_gradient).data<double>();
    std::transform(gradient, gradient + pb::element_count(shape),
                   pb::Tensor(call.parameter_gradients[0]).data<float>(),
                   [](double value) { return static_cast<float>(value); });
  }
};

// A loss that keeps its first input, and whose gradient is its second.
struct Sink {
  static constexpr uint64_t flags = PB_LAYER_ENDS_IN_LOSS;
  Floats* kept;

  [[nodiscard]] static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {harness, {request.inputs[0].shape[0]}};
  }
  // It is used only in training, which calls no `forward` of a loss.
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& /*call*/) {}
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor output(call.inputs[0]);
    kept->assign(output.data<double>(), output.data<double>() + output.count());
    if (call.input_gradients[0].data != nullptr) {
      std::copy_n(pb::Tensor(call.inputs[1]).data<double>(), output.count(),
                  pb::Tensor(call.input_gradients[0]).data<double>());
    }
  }
};

class LoneLayer {
 public:
  LoneLayer(const Origin& origin, const engine::LayerCall& call, int32_t phase,
            const LayerInputs& given)
      : call_(call),
        planned_(*call.layer),
        given_(given),
        training_(phase == PB_PHASE_TRAIN),
        request_(origin.request) {
    request_.batch_size = given.rows;
    layer_ = engine::capture_layer(origin.network, request_, origin.formats, call.ordinal);
    table_ = pb::copy_of(layer_.table);
    // The graph would destroy a layer that it is given.
    table_.destroy = [](void* /*layer*/) {};
    // It keeps its names, on which the dropout masks of an expansion depend.
    table_.flags &= ~uint64_t{PB_LAYER_FLAT_NAMES};

    for (size_t i = 0; i < planned_.inputs.size(); ++i) {
      if (const engine::LayerInput& input = planned_.inputs[i]; input.batched) {
        add_field(input_name(i), input.shape, input.classes, given.inputs[i]);
      }
    }
    if (training_ && !planned_.ends_in_loss()) {
      for (size_t i = 0; i < planned_.output_shapes.size(); ++i) {
        add_field(gradient_name(i), planned_.output_shapes[i], 0,
                  call.backward ? given.output_gradients[i] : Floats{});
      }
    }
    results_.outputs.resize(planned_.output_shapes.size());
  }

  // A review takes some more calls of each layer that runs its own code.
  LayerResults evaluate(OracleReview* review = nullptr) {
    static constexpr PbNetworkInterface network{
        PB_NETWORK_INTERFACE_SIZE,
        [](const PbGraph* raw, const PbValues* options, const PbError* error) {
          return pb::guard(error, [&] {
            pb::Graph graph(raw);
            std::bit_cast<LoneLayer*>(pb::Options(options).integer("self"))->describe(graph);
          });
        }};
    ReferenceDevice device(0, 1);
    PbContext context = device.context();
    context.phase = training_ ? PB_PHASE_TRAIN : PB_PHASE_INFER;
    context.seed = request_.context->seed;
    context.replica = request_.context->replica;
    context.replica_count = request_.context->replica_count;
    const pb::PackedDatasetInfo data({given_.rows, fields_});
    const pb::PackedOptions options(pb::Options().set("self", std::bit_cast<int64_t>(this)));
    engine::Choices choices;
    SteppedModel model({PB_MODEL_REQUEST_SIZE, options.get(), &context, data.get(), given_.rows},
                       device, network, choices);
    model.prepare();

    const pb::ModelInfo info = model.info();
    const auto write = [&](const std::string& name, const Floats& values) {
      model.write(find(info, name, values), values.data());
    };
    for (size_t i = 0; i < planned_.parameter_names.size(); ++i) {
      write(layer_.scope + planned_.parameter_names[i], given_.parameters[i]);
    }
    for (size_t i = 0; i < planned_.state_names.size(); ++i) {
      write(layer_.scope + planned_.state_names[i], given_.states[i]);
    }
    for (size_t i = 0; i < planned_.inputs.size(); ++i) {
      if (has_gradient(i) || !planned_.inputs[i].batched) {
        write(weight_of_input(i), given_.inputs[i]);
      }
    }
    std::vector<PbTensor> fields;
    fields.reserve(storage_.size());
    for (const std::shared_ptr<void>& stored : storage_) {
      fields.push_back({stored.get()});
    }
    if (review != nullptr) {
      *review = {table_.expand != nullptr, info.forward_macs};
    }
    model.step_through({PB_STEP_SIZE, context.phase, given_.step_state.step, fields.data()},
                       [&](const engine::Step& step, const engine::Kernel& kernel,
                           const engine::Frame& frame) { run({&step, &kernel, frame}, review); });
    collect(model, info);
    return results_;
  }

 private:
  void run(const KernelCall& call, OracleReview* review) {
    engine::StepBlock& block = *call.frame.block;
    block.state = given_.step_state;
    block.state.loss_scale = block.state.gradient_scale = 1;
    const auto* layer = std::get_if<engine::LayerCall>(&call.step->subject);
    const bool reviewed =
        review != nullptr && layer != nullptr && call.kernel->implementation != harness;
    if (reviewed) {
      first_calls_.try_emplace(layer->ordinal, call);
    }
    call.kernel->run(call.frame);
    results_.loss = block.loss;
    if (!reviewed || !layer->backward) {
      return;
    }
    const GradientCheck found = check_gradients(first_calls_.at(layer->ordinal), call);
    if (found.outcome > review->gradients.outcome) {
      review->gradients = found;
    }
  }

  // No parameter has such a name.
  static std::string input_name(size_t index) { return "input " + std::to_string(index + 1); }
  static std::string weight_of_input(size_t index) { return input_name(index) + ".values"; }
  static std::string gradient_name(size_t index) { return "gradient " + std::to_string(index + 1); }
  [[nodiscard]] bool has_gradient(size_t index) const {
    return static_cast<bool>(call_.operands.input_gradients[index]);
  }

  static int64_t find(const pb::ModelInfo& info, const std::string& name, const Floats& like) {
    const auto found = std::ranges::find(info.weights, name, &pb::TensorInfo::name);
    if (found == info.weights.end() || pb::element_count(found->shape) != std::ssize(like)) {
      throw pb::Error("its expansion has no parameter like '" + name + "'");
    }
    return found - info.weights.begin();
  }

  // An empty `values` stands for zeros.
  void add_field(const std::string& name, const pb::Shape& shape, int64_t classes,
                 const Floats& values) {
    pb::Field field{
        name, classes > 0 ? pb::int64 : pb::float64, {shape.begin() + 1, shape.end()}, classes};
    const auto store = [&]<class T>(T) {
      auto stored = std::make_shared<std::vector<T>>(values.begin(), values.end());
      stored->resize(given_.rows * pb::element_count(field.shape));
      storage_.emplace_back(stored, stored->data());
    };
    field.classes > 0 ? store(int64_t{}) : store(double{});
    fields_.push_back(std::move(field));
  }

  pb::Node add_input(pb::Graph& graph, size_t index) const {
    if (const engine::LayerInput& input = planned_.inputs[index]; !input.batched) {
      const pb::Spec spec = pb::Spec(weight_of_input(index)).set("trained", has_gradient(index));
      // A weight has at least one axis, and an input may have none.
      return graph.reshape(graph.parameter({pb::element_count(input.shape)}, spec), input.shape);
    }
    const pb::Node field = graph.input(input_name(index));
    return has_gradient(index)
               ? pb::add_layer(graph, Source{graph.shape(field)}, {}, input_name(index))
               : field;
  }

  void describe(pb::Graph& graph) {
    std::vector<pb::Node> inputs;
    inputs.reserve(planned_.inputs.size());
    for (size_t i = 0; i < planned_.inputs.size(); ++i) {
      inputs.push_back(add_input(graph, i));
    }
    pb::Node result = graph.layer(&table_, layer_.self.get(), inputs,
                                  layer_.scope.substr(0, layer_.scope.rfind('.')));
    for (size_t i = 0; i < results_.outputs.size(); ++i, ++result.id) {
      if (!training_) {
        graph.output("output " + std::to_string(i + 1), result);
      } else if (planned_.ends_in_loss()) {
        graph.minimize(result, call_.loss_weight);
      } else {
        graph.minimize(pb::add_layer(graph, Sink{&results_.outputs[i]},
                                     {result, graph.input(gradient_name(i))}));
      }
    }
  }

  void collect(engine::CompiledModel& model, const pb::ModelInfo& info) {
    for (int64_t i = 0; !training_ && i < std::ssize(results_.outputs); ++i) {
      results_.outputs[i].resize(pb::element_count(info.outputs[i].shape));
      model.read(PB_READ_OUTPUT, i, results_.outputs[i].data());
    }
    const auto read = [&](int32_t what, const std::string& name, const Floats& like) {
      Floats values(like.size());
      model.read(what, find(info, name, like), values.data());
      return values;
    };
    for (size_t i = 0; i < planned_.state_names.size(); ++i) {
      results_.states.push_back(
          read(PB_READ_WEIGHT, layer_.scope + planned_.state_names[i], given_.states[i]));
    }
    for (size_t i = 0; i < planned_.inputs.size(); ++i) {
      results_.input_gradients.push_back(
          has_gradient(i) ? read(PB_READ_GRADIENT, weight_of_input(i), given_.inputs[i])
                          : Floats{});
    }
    for (size_t i = 0; call_.backward && i < planned_.parameter_names.size(); ++i) {
      results_.parameter_gradients.push_back(
          read(PB_READ_GRADIENT, layer_.scope + planned_.parameter_names[i], given_.parameters[i]));
    }
  }

  const engine::LayerCall& call_;
  const engine::CustomLayer& planned_;  // for the batch that was timed
  const LayerInputs& given_;
  bool training_;
  PbModelRequest request_;
  engine::CapturedLayer layer_;
  PbLayerInterface table_{};
  std::vector<pb::Field> fields_;
  std::vector<std::shared_ptr<void>> storage_;
  std::map<size_t, FirstCall> first_calls_;  // by the layer's ordinal
  LayerResults results_;
};

}  // namespace

LayerResults evaluate_layer(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                            const LayerInputs& given) {
  return LoneLayer(origin, call, phase, given).evaluate();
}

OracleReview review_oracle(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                           const LayerInputs& given) {
  OracleReview review;
  LoneLayer(origin, call, phase, given).evaluate(&review);
  return review;
}

}  // namespace oracle
