#include <ranges>

#include "plugins/backends/passes/gradient_exchange.hpp"
#include "plugins/backends/passes/passes.hpp"
#include "plugins/backends/passes/small_weights.hpp"

namespace engine {
namespace {

class UpdateSchedule {
 public:
  UpdateSchedule(const Graph& graph, const PbModelRequest& request, const Formats& formats,
                 ModelTensors& tensors)
      : graph_(graph), request_(request), formats_(formats), tensors_(tensors) {
    for (const Node& node : graph.nodes) {
      if (node.is("weight_gradient")) {
        layers_[node.attributes.integer("index")] = node.layer;
      }
    }
  }

  std::vector<Step> schedule(std::vector<Step> given,
                             const std::function<bool(const Call&)>& has_kernel) {
    const std::vector<std::vector<WeightId>> ready = weights_after_each(given, has_kernel);
    for (size_t i = 0; i < given.size(); ++i) {
      steps_.push_back(std::move(given[i]));
      if (request_.replicas != nullptr) {
        add_to_buckets(ready[i]);
      } else {
        use_gradients(ready[i]);
      }
    }
    close_bucket();
    // The updates of one bucket run while the later ones are still under way.
    for (const Bucket& bucket : begun_buckets_) {
      steps_.push_back(bucket.end_average(layers_.at(bucket.weights().back())));
      use_gradients(bucket.weights());
    }
    finish();
    return std::move(steps_);
  }

 private:
  using LayerUpdate = std::pair<std::string, UpdateCall>;

  [[nodiscard]] bool fuses() const { return (request_.flags & PB_MODEL_FUSION) != 0; }
  // No weight may change until all gradients are known to be finite, or their norm is known.
  [[nodiscard]] bool updates_wait() const { return formats_.scales_loss || request_.clip_norm > 0; }

  [[nodiscard]] WeightUpdate update_of(WeightId id) const {
    const WeightTensors& weight = tensors_.weights[id];
    return {request_.optimizer_table,
            request_.optimizer,
            request_.optimizer_name != nullptr ? request_.optimizer_name : "optimizer",
            graph_.weights[id].name,
            weight.master,
            weight.copy,
            weight.state};
  }

  // For each step, the weights that can be updated after it: once the last layer that touches them
  // is done. Those whose updates go into a step are left out.
  std::vector<std::vector<WeightId>> weights_after_each(
      std::vector<Step>& steps, const std::function<bool(const Call&)>& has_kernel) const {
    std::map<BufferId, std::vector<size_t>> uses;
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const Tensor& operand : steps[i].operands) {
        uses[operand.buffer].push_back(i);
      }
    }
    const auto last_use = [&](const Tensor& tensor) {
      return uses[tensor.buffer].empty() ? 0 : uses[tensor.buffer].back();
    };
    std::vector<size_t> last_of_layer(steps.size());
    for (size_t i = steps.size(); i-- > 0;) {
      const bool goes_on = i + 1 < steps.size() && steps[i + 1].layer == steps[i].layer;
      last_of_layer[i] = goes_on ? last_of_layer[i + 1] : i;
    }
    std::vector<std::vector<WeightId>> ready(steps.size());
    for (const WeightId id : layers_ | std::views::keys) {
      const WeightTensors& weight = tensors_.weights[id];
      const size_t read = std::max(last_use(weight.master), last_use(weight.copy));
      const size_t written = last_use(weight.gradient);
      if (uses[weight.gradient.buffer].size() == 1 && read < written &&
          fold_update(steps[written], id, has_kernel)) {
        continue;
      }
      ready[last_of_layer[std::max(read, written)]].push_back(id);
    }
    return ready;
  }

  bool fold_update(Step& step, WeightId id,
                   const std::function<bool(const Call&)>& has_kernel) const {
    const PbOptimizerInterface* table = request_.optimizer_table;
    const Call* product = std::get_if<Call>(&step.work);
    if (!fuses() || request_.replicas != nullptr || updates_wait() || table == nullptr ||
        (table->flags & PB_OPTIMIZER_ELEMENTWISE) == 0 || product == nullptr ||
        product->name() != "matmul" || !product->attributes.boolean("sums_batch") ||
        product->inputs.back() || product->results[0].shape != graph_.weights[id].shape) {
      return false;
    }
    Call fused = *product;
    fused.update = update_of(id);
    fused.results[0].buffer = -1;
    if (!has_kernel(fused)) {
      return false;
    }
    step = step_of(step.layer, step.pass, std::move(fused));
    return true;
  }

  void add_to_buckets(const std::vector<WeightId>& ids) {
    for (const WeightId id : ids | std::views::reverse) {
      const Tensor& gradient = tensors_.weights[id].gradient;
      if (open_bucket_ && !open_bucket_->adjoins(gradient)) {
        close_bucket();
      }
      Bucket& open = open_bucket_ ? *open_bucket_ : open_bucket_.emplace(*request_.replicas);
      open.add(id, gradient);
    }
    if (open_bucket_ && open_bucket_->full()) {
      close_bucket();
    }
  }

  void close_bucket() {
    if (const std::optional<Bucket> bucket = std::exchange(open_bucket_, std::nullopt)) {
      steps_.push_back(bucket->begin_average(layers_.at(bucket->weights().back())));
      begun_buckets_.push_back(*bucket);
    }
  }

  // For gradients that are final.
  void use_gradients(const std::vector<WeightId>& ids) {
    for (size_t i = 0; request_.optimizer_table != nullptr && i < ids.size(); ++i) {
      const UpdateCall call{update_of(ids[i]), tensors_.weights[ids[i]].gradient};
      // On a GPU each step costs a launch.
      if (request_.context->device.type != PB_DEVICE_CPU && fuses() &&
          may_join(request_, call.gradient)) {
        small_updates_.push_back(call);
        small_layers_[call.update.weight_name] = layers_.at(ids[i]);
      } else {
        use_gradient({layers_.at(ids[i]), call});
      }
    }
  }

  // Updating at once frees the gradient's memory while it is still in cache.
  void use_gradient(const LayerUpdate& update) {
    if (!updates_wait()) {
      emit_update(update);
      return;
    }
    if (formats_.scales_loss) {
      emit(update.first, "check_finite", {update.second.gradient});
    }
    if (request_.clip_norm > 0) {
      emit(update.first, "add_squares", {update.second.gradient});
    }
    waiting_updates_.push_back(update);
  }

  void finish() {
    for (const UpdateCall& call : join(small_updates_, tensors_.buffers)) {
      use_gradient(
          {call.parts.empty() ? small_layers_.at(call.update.weight_name) : "small weights", call});
    }
    if (!waiting_updates_.empty() && request_.clip_norm > 0) {
      emit("gradient norm", "clip_gradients", {}, Attributes().set("norm", request_.clip_norm));
    }
    for (const LayerUpdate& update : waiting_updates_) {
      emit_update(update);
    }
    if (!waiting_updates_.empty() && formats_.scales_loss) {
      emit("loss scale", "adjust_loss_scale", {});
    }
  }

  void emit(const std::string& layer, const char* op, Tensors inputs, Attributes attributes = {}) {
    steps_.push_back(
        step_of(layer, Pass::update, {&op_named(op), std::move(attributes), std::move(inputs)}));
  }

  void emit_update(const LayerUpdate& update) {
    const auto& [layer, call] = update;
    Step step{layer, Pass::update, kernel_of(call.update, call.gradient),
              call.update.operands({call.gradient})};
    std::erase_if(step.operands, std::logical_not<>());
    step.subject = call;
    steps_.push_back(std::move(step));
  }

  const Graph& graph_;
  const PbModelRequest& request_;
  const Formats& formats_;
  ModelTensors& tensors_;
  std::map<WeightId, std::string> layers_;  // of the weights that have a gradient
  std::vector<Step> steps_;
  std::vector<UpdateCall> small_updates_;
  std::map<std::string, std::string> small_layers_;
  std::vector<LayerUpdate> waiting_updates_;
  std::optional<Bucket> open_bucket_;
  std::vector<Bucket> begun_buckets_;
};

}  // namespace

Program add_updates(Program program, const Graph& graph, const PbModelRequest& request,
                    const Formats& formats, ModelTensors& tensors, const Device& device,
                    const Settings& settings) {
  program.steps = UpdateSchedule(graph, request, formats, tensors)
                      .schedule(std::move(program.steps), [&](const Call& call) {
                        // A soak checks each gradient, which such a kernel would never store.
                        return !settings.deterministic && device.has_kernel(call, settings);
                      });
  return program;
}

}  // namespace engine
