// A graph in one phase, as a list of steps over numbered buffers.
#pragma once

#include <plugbench/dataset.hpp>
#include <variant>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

enum class Storage {
  arena,       // lives from its first use to its last within a step
  persistent,  // lives as long as the model
  field,       // the host's, at an address that comes with each step
};

struct Buffer {
  Storage storage;
  uint64_t bytes;
  uint64_t offset = 0;  // in the arena or the persistent block
  // For a persistent buffer that is part of a later one.
  BufferId whole = -1;
  uint64_t offset_in_whole = 0;
};

// The buffers of one model, which its programs share.
class Buffers {
 public:
  Tensor add(Storage storage, Shape shape, PbType type, Layout layout = Layout::planar) {
    Tensor tensor{std::move(shape), type, layout, static_cast<BufferId>(all_.size())};
    all_.push_back({storage, static_cast<uint64_t>(tensor.count() * pb::size_of(type))});
    return tensor;
  }
  // Absent for 0 bytes.
  Tensor add_bytes(Storage storage, uint64_t bytes) {
    return bytes == 0 ? Tensor{} : add(storage, {static_cast<int64_t>(bytes)}, pb::uint8);
  }

  Buffer& operator[](BufferId id) { return all_[static_cast<size_t>(id)]; }
  [[nodiscard]] std::span<Buffer> all() { return all_; }

 private:
  std::vector<Buffer> all_;
};

// The tensors that stand for one weight.
struct WeightTensors {
  Tensor master;  // fp32
  Tensor copy;    // the 16-bit copy, if any kernel reads one
  Tensor gradient;
  Tensors state;

  [[nodiscard]] const Tensor& compute() const { return copy ? copy : master; }
};

struct UpdateCall {
  WeightUpdate update;
  Tensor gradient;
  std::vector<UpdateCall> parts;  // if it updates several weights that lie side by side
};

// As in PbLayerCall.
struct LayerOperands {
  Tensors inputs, parameters, copies, states, outputs;
  Tensors output_gradients, input_gradients, parameter_gradients;
  Tensor saved;
};

struct LayerCall {
  size_t ordinal = 0;  // among the custom layers that the network adds
  std::shared_ptr<const CustomLayer> layer;
  double loss_weight = 0;
  bool backward = false;
  LayerOperands operands;
};

struct Step {
  std::string layer;
  Pass pass;
  // The device compiles a call. A plugin's own code, which is any other step, comes ready.
  std::variant<Call, Kernel> work;
  Tensors operands;  // those that are present
  // Inputs whose memory a result may take, each with that result.
  std::vector<std::pair<Tensor, Tensor>> overwritable;
  double flops = 0;
  Tensor workspace;
  Tensor cache;
  // What a plugin's own code is called on.
  std::variant<std::monostate, UpdateCall, LayerCall> subject;
};

inline pb::Error in_step(const Step& step, const pb::Error& error) {
  return pb::Error("layer '" + step.layer + "', " + name_of(step.pass) + ": " + error.what(),
                   error.status());
}

// A step for the device to compile.
Step step_of(const std::string& layer, Pass pass, Call call);

struct Program {
  int32_t phase = PB_PHASE_TRAIN;
  std::vector<Step> steps;
  Tensors outputs;  // planar fp32, alive after the last step
  // In generation, this many steps at the end are one round of decoding, which is repeated.
  size_t decode_steps = 0;
  int64_t decode_rounds = 0;

  [[nodiscard]] size_t first_decode_step() const { return steps.size() - decode_steps; }
};

}  // namespace engine
