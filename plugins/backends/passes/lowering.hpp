// Turns a graph into steps. Each op asks for its operands in a form that its kernels take, so this
// is where every value gets its layout, and where a view is copied if it must be.
#pragma once

#include <map>

#include "plugins/backends/device/program.hpp"
#include "plugins/backends/graph/op.hpp"

namespace engine {

// What the programs of one model share.
struct ModelTensors {
  Buffers buffers;
  Tensors fields;
  std::vector<WeightTensors> weights;
  // To be written once, before the first step. Equal ones are one: the key is their type and bits.
  std::map<std::string, std::pair<Tensor, std::vector<double>>> constants;
};

class Lowering final : public Placement {
 public:
  Lowering(const Graph& graph, const Formats& chosen, ModelTensors& shared, Device& target,
           const Settings& asked);
  // The forward and backward passes, without the updates. Call it once.
  Program lower();

  [[nodiscard]] const Node& node() const override { return graph_.nodes[id_]; }
  [[nodiscard]] PbType type(size_t input) const override;
  using Placement::view;
  Tensor view(size_t input, PbType type) override;
  Tensor dense(size_t input, PbType type, Layout layout = Layout::planar) override;
  [[nodiscard]] Tensor peek(size_t input) const override;
  Tensor result(size_t index, Layout layout = Layout::planar) override;
  Tensor result(size_t index, const std::vector<size_t>& order) override;
  void alias(size_t index, const Tensor& tensor) override;
  using Placement::emit;
  void emit(Call call, const std::vector<size_t>& overwritable = {}) override;
  void copy(size_t input, const Tensor& target) override;

  // Adds a step that runs a plugin's own code, to the node's layer and pass.
  void emit_kernel(Kernel kernel, Tensors operands, double flops, LayerCall subject);

  ModelTensors& tensors;
  Device& device;
  const Settings settings;

 private:
  void lower_node();
  void aim_at_gradients();
  void begin_decoding();
  // What tells the present contents of a buffer from its earlier ones.
  [[nodiscard]] std::string contents_of(BufferId buffer) const;
  // Memory for a copy of `source`, which is constant if that can be made once.
  Tensor fresh_copy(const Tensor& source, PbType type, Layout layout);
  Tensor retyped(const Tensor& tensor, PbType type);
  void emit_copy(const Tensor& source, const Tensor& target);
  [[nodiscard]] double pending_scale(const Tensor& tensor) const;

  const Graph& graph_;
  const bool prepares_;  // whether copies of constant tensors are made once
  NodeId id_ = 0;
  Program program_;
  std::map<Value, Tensor> values_;
  std::map<Value, Tensor> targets_;  // the weights' gradients, which are best written in place
  std::map<BufferId, Tensor> wholes_;
  std::map<BufferId, double> scales_;  // of fields, which every conversion applies
  std::map<BufferId, WeightId> masters_;
  std::map<std::string, Tensor> copies_;
  std::map<BufferId, int64_t> versions_;  // of loop state, whose copies last until it changes
};

// The call that a node would become if its inputs were dense. Its tensors name no real buffer.
Call preview_call(const Graph& graph, const Node& node, const Formats& formats);

// The steps of a node with a `custom` layer.
void lower_custom(Lowering& lowering);
// The steps of a node that reads this `streamed` weight.
void lower_streamed(Lowering& lowering, const Weight& weight);

}  // namespace engine
