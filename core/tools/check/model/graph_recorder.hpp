// Stands between a network and the back end that compiles it. It records what the network
// describes, and runs each custom layer on guarded copies of its operands, one task at a time.
#pragma once

#include <plugbench/abi/layer.h>

#include <deque>
#include <set>

#include "core/tools/check/harness/checks.hpp"

namespace plugbench::check {

struct CustomLayer {
  std::string name;  // without the prefix that the back end adds inside another layer's expansion
  PbLayerInterface table{};
  void* self = nullptr;
  int64_t input_count = 0;
  PbLayerPlan plan{};
  std::vector<Bytes> first_states;  // as the layer's first call in the latest step found them

  [[nodiscard]] int64_t output_count() const {
    return (table.flags & PB_LAYER_SEVERAL_OUTPUTS) != 0 ? table.output_count : 1;
  }
  [[nodiscard]] bool ends_in_loss() const { return (table.flags & PB_LAYER_ENDS_IN_LOSS) != 0; }
  // As in "'forward' of layer 'gate'".
  [[nodiscard]] std::string slot(const std::string& slot_name) const {
    return "'" + slot_name + "' of layer '" + name + "'";
  }
};

// One call that the back end made of a custom layer, copied into guarded buffers so that it can be
// repeated.
class LayerCall {
 public:
  // An input or a parameter whose gradient was asked for.
  struct Variable {
    const GuardedBuffer* value;
    const GuardedBuffer* gradient;
    void* destination;  // where the back end wants the gradient
  };

  LayerCall(const CustomLayer& called, const PbContext& given, const PbLayerCall& original,
            bool backward);
  LayerCall(const LayerCall&) = delete;
  LayerCall& operator=(const LayerCall&) = delete;

  // The one that comes first in a step starts from the layer's `first_states`.
  void forward() const;
  void backward() const;
  // Each pass that the call needs, on results and a loss that start as zeros.
  void run() const;
  [[nodiscard]] std::vector<Operand> operands(bool in_backward) const;
  [[nodiscard]] std::vector<const GuardedBuffer*> results() const;
  [[nodiscard]] PbStepState& step_state() const { return state_->as<PbStepState>().front(); }

  const CustomLayer& layer;
  const bool goes_backward;
  const bool goes_forward;  // training calls only `backward` of a layer that ends in the loss
  PbContext context;
  PbLayerCall arguments;
  std::vector<Variable> variables;
  // Each is empty or null where the call has none.
  std::vector<const GuardedBuffer*> outputs;
  std::vector<const GuardedBuffer*> output_gradients;
  std::vector<const GuardedBuffer*> states;
  const GuardedBuffer* loss = nullptr;

 private:
  // Each points its argument at copies that this object owns.
  std::span<PbTensor> copy_views(const PbTensor*& views, int64_t count);
  const GuardedBuffer* copy_values(const std::string& name, PbTensor& view);
  const GuardedBuffer* add_bytes(const char* name, uint64_t bytes);
  void reset_states() const;

  std::deque<std::vector<PbTensor>> views_;
  std::deque<GuardedBuffer> buffers_;
  std::vector<const GuardedBuffer*> read_only_;
  const GuardedBuffer* saved_ = nullptr;
  const GuardedBuffer* workspace_ = nullptr;
  const GuardedBuffer* state_ = nullptr;
};

class GraphRecorder {
 public:
  GraphRecorder(const PbNetworkInterface& network, const pb::Options& options);
  GraphRecorder(const GraphRecorder&) = delete;
  GraphRecorder& operator=(const GraphRecorder&) = delete;

  // What to give the back end, together. The recorder must outlive the model.
  [[nodiscard]] static const PbNetworkInterface* table();
  [[nodiscard]] const PbValues* options() const { return backend_options_.get(); }

  // Sees each call of a custom layer before it runs, as a copy that it may change.
  std::function<void(LayerCall&)> inspect;

  // Of the latest description.
  struct Record {
    std::vector<std::string> calls;  // with their arguments
    int64_t planned_layers = 0;
    int64_t unnamed_layers = 0;
    std::set<std::string> expandable_layers;  // of those that were planned
    bool declined = false;                    // some `plan` returned PB_UNSUPPORTED
  } record;

 private:
  PbNetworkInterface network_;
  pb::PackedOptions network_options_;
  pb::PackedOptions backend_options_;
};

}  // namespace plugbench::check
