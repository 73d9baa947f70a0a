// One call that a back end made of a custom layer, copied into guarded buffers, where it can be
// made again and again.
#pragma once

#include <plugbench/abi/layer.h>

#include <deque>
#include <string>
#include <vector>

#include "core/check/audit.hpp"

namespace plugbench::check {

struct CustomLayer {
  std::string name;  // as the back end has it, less the names of the layers that expanded into it
  PbLayerInterface table{};
  void* self = nullptr;
  int64_t input_count = 0;
  const PbLayerPlan* plan = nullptr;

  [[nodiscard]] bool ends_in_loss() const { return (table.flags & PB_LAYER_ENDS_IN_LOSS) != 0; }
  // As in "'forward' of layer 'gate'".
  [[nodiscard]] std::string slot(const char* slot_name) const {
    return "'" + std::string(slot_name) + "' of layer '" + name + "'";
  }
};

class LayerRun {
 public:
  // An input or a parameter whose gradient was asked for.
  struct Variable {
    Buffer* value;
    Buffer* gradient;
  };

  LayerRun(const CustomLayer& layer, const PbContext& context, const PbLayerCall& call,
           bool goes_backward);

  [[nodiscard]] const CustomLayer& layer() const { return layer_; }
  [[nodiscard]] bool goes_backward() const { return goes_backward_; }
  // Training calls only `backward` of a layer that ends in the loss.
  [[nodiscard]] bool goes_forward() const { return !goes_backward_ || !layer_.ends_in_loss(); }

  void forward() const;
  void backward() const;
  // Each pass that the call stands for, on results and a loss that start as zeros.
  void run() const;
  // Copies the results to where the back end wants them.
  void deliver() const;

  // With the rights of one pass.
  [[nodiscard]] std::vector<Operand> operands(bool in_backward) const;
  [[nodiscard]] std::vector<Buffer*> results() const;
  [[nodiscard]] const std::vector<Variable>& variables() const { return variables_; }
  // Each is null where the call has none.
  [[nodiscard]] Buffer* output() const { return output_; }
  [[nodiscard]] Buffer* output_gradient() const { return output_gradient_; }
  [[nodiscard]] Buffer* loss() const { return loss_; }

  [[nodiscard]] PbStepState& step_state() const { return state_->as<PbStepState>().front(); }
  double& loss_weight() { return call_.loss_weight; }
  PbContext& context() { return context_; }

 private:
  // Points `view` at a guarded copy, unless its operand is absent.
  Buffer* adopt(const std::string& name, PbTensor& view);
  Buffer* add_bytes(const char* name, uint64_t bytes);

  const CustomLayer& layer_;
  bool goes_backward_;
  PbContext context_;
  PbLayerCall call_;
  double* callers_loss_;
  std::deque<Buffer> buffers_;
  std::vector<PbTensor> inputs_;
  std::vector<PbTensor> parameters_;
  std::vector<PbTensor> copies_;
  std::vector<PbTensor> input_gradients_;
  std::vector<PbTensor> parameter_gradients_;
  PbTensor output_view_;
  PbTensor output_gradient_view_;
  std::vector<Buffer*> read_;
  std::vector<Variable> variables_;
  std::vector<std::pair<const Buffer*, void*>> deliveries_;
  Buffer* output_ = nullptr;
  Buffer* output_gradient_ = nullptr;
  Buffer* loss_ = nullptr;
  Buffer* saved_ = nullptr;
  Buffer* workspace_ = nullptr;
  Buffer* state_ = nullptr;
};

}  // namespace plugbench::check
