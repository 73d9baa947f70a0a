#include "plugins/backends/runtime/packed_weights.hpp"

#include <algorithm>
#include <set>

#include "plugins/backends/runtime/transfer.hpp"

namespace engine {
namespace {

// The masters that are worth holding only packed.
std::set<BufferId> modest_masters(const std::vector<WeightTensors>& weights) {
  // The shared buffer is as large as the largest, and must be small beside the model.
  constexpr uint64_t always_modest_bytes = uint64_t{16} << 20U;
  constexpr uint64_t least_parts = 8;
  uint64_t most_bytes = 0;
  for (const WeightTensors& weight : weights) {
    most_bytes += weight.master.bytes() / least_parts;
  }
  std::set<BufferId> found;
  for (const WeightTensors& weight : weights) {
    if (weight.master.bytes() <= std::max(most_bytes, always_modest_bytes) && !weight.copy) {
      found.insert(weight.master.buffer);
    }
  }
  return found;
}

}  // namespace

void mark_replaceable(const std::vector<Program*>& programs, ModelTensors& tensors) {
  const std::set<BufferId> masters = modest_masters(tensors.weights);
  std::map<BufferId, int64_t> uses;
  for (const Program* program : programs) {
    for (const Step& step : program->steps) {
      for (const Tensor& operand : step.operands) {
        ++uses[operand.buffer];
      }
    }
    for (const Tensor& output : program->outputs) {
      ++uses[output.buffer];
    }
  }
  const auto is_replaceable = [&](const Tensor& input) {
    const Buffer& buffer = tensors.buffers[input.buffer];
    // A constant in the arena is made from weights, by a step that also counts as a use.
    const bool is_prepared = buffer.storage == Storage::arena;
    return (is_prepared || masters.contains(input.buffer)) &&
           uses[input.buffer] == (is_prepared ? 2 : 1) && buffer.whole < 0 &&
           input.span() == input.count() && input.bytes() == buffer.bytes;
  };
  for (Program* program : programs) {
    for (Step& step : program->steps) {
      if (auto* call = std::get_if<Call>(&step.work);
          call != nullptr && step.pass != Pass::prepare) {
        for (Tensor& input : call->inputs) {
          input.replaceable = input && input.constant && is_replaceable(input);
        }
      }
    }
  }
}

void PackedWeights::add(const Step& step, const Kernel& kernel, Buffers& buffers) {
  const Tensor& weight = kernel.cached;
  if (!weight.replaceable || !kernel.restore || buffers[weight.buffer].storage == Storage::arena) {
    return;
  }
  shared_ = shared_ ? shared_ : buffers.add_bytes(Storage::persistent, weight.bytes());
  buffers[shared_.buffer].bytes = std::max(buffers[shared_.buffer].bytes, weight.bytes());
  buffers[weight.buffer].whole = shared_.buffer;
  all_[weight.buffer] = {step.layer, kernel, step.cache};
}

void PackedWeights::pack(const Tensor& weight, Device& device, Frame frame) {
  if (holds(weight)) {
    Packed& packed = all_.at(weight.buffer);
    packed.digest = digest_of(packed.kernel.cached, device, frame);
    frame.cache = frame.at(packed.cache);
    packed.kernel.refresh(frame);
  }
}

void PackedWeights::unpack(const Tensor& weight, Device& device, Frame frame) const {
  if (!holds(weight)) {
    return;
  }
  const Packed& packed = all_.at(weight.buffer);
  frame.cache = frame.at(packed.cache);
  packed.kernel.restore(frame);
  if (packed.digest && *packed.digest != digest_of(packed.kernel.cached, device, frame)) {
    throw pb::Error("'" + packed.kernel.implementation + "' does not hold the weight that layer '" +
                        packed.layer + "' was given",
                    PB_WRONG);
  }
}

void PackedWeights::forget_contents() {
  for (auto& [buffer, packed] : all_) {
    packed.digest.reset();
  }
}

}  // namespace engine
