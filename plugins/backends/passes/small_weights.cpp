#include "plugins/backends/passes/small_weights.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <plugbench/options.hpp>

namespace engine {
namespace {

// A larger gradient is better used at once, while it is in cache, and its memory then freed.
constexpr int64_t most_elements = int64_t{1} << 18U;
// Each part starts at a multiple of this, so that its 16-bit copy is aligned too.
constexpr int64_t aligned_elements = alignment_bytes / sizeof(uint16_t);

// The gaps between the parts have a gradient of zero, and no kernel uses their weights.
template <class Pick>
Tensor side_by_side(const std::vector<UpdateCall>& parts, Buffers& buffers, const Pick& pick) {
  const Tensor& first = pick(parts.front());
  if (!first) {
    return {};
  }
  const auto padded_count = [](const UpdateCall& part) {
    return (part.gradient.count() + aligned_elements - 1) / aligned_elements * aligned_elements;
  };
  // Of the parts' rank, since that decides on weight decay.
  Shape shape(first.shape.size(), 1);
  shape[0] = 0;
  for (const UpdateCall& part : parts) {
    shape[0] += padded_count(part);
  }
  Tensor whole = buffers.add(Storage::persistent, shape, first.type);
  uint64_t offset_bytes = 0;
  for (const UpdateCall& part : parts) {
    Buffer& buffer = buffers[pick(part).buffer];
    buffer.storage = Storage::persistent;
    buffer.whole = whole.buffer;
    buffer.offset_in_whole = offset_bytes;
    offset_bytes += padded_count(part) * pb::size_of(first.type);
  }
  return whole;
}

UpdateCall as_one(const std::vector<UpdateCall>& parts, Buffers& buffers) {
  const auto whole = [&](const auto& pick) { return side_by_side(parts, buffers, pick); };
  UpdateCall call{parts.front().update, whole([](auto& part) { return part.gradient; }), parts};
  WeightUpdate& update = call.update;
  update.weight_name = std::format("{} and {} more", update.weight_name, parts.size() - 1);
  update.master = whole([](auto& part) { return part.update.master; });
  update.copy = whole([](auto& part) { return part.update.copy; });
  for (size_t slot = 0; slot < update.state.size(); ++slot) {
    update.state[slot] = whole([slot](auto& part) { return part.update.state[slot]; });
  }
  return call;
}

}  // namespace

bool has_bundled_rule(const PbModelRequest& request) {
  const std::string name = request.optimizer_name != nullptr ? request.optimizer_name : "";
  const pb::Options options(request.optimizer_options);
  const auto has_only = [&](const std::vector<std::string>& names) {
    return names.size() == options.all().size() &&
           std::ranges::all_of(names, [&](const std::string& each) { return options.has(each); });
  };
  const int64_t slots = request.optimizer_table->state_count(request.optimizer);
  return (name == "sgd" && has_only({"learning_rate", "momentum", "nesterov", "weight_decay"}) &&
          slots == (options.real("momentum") > 0 ? 1 : 0)) ||
         (name == "adam" && slots == 2 &&
          has_only({"learning_rate", "beta1", "beta2", "epsilon", "weight_decay", "decoupled"}));
}

// Any other optimizer may treat a weight by its name, and replicas need the gradients in the order
// of the weights.
bool may_join(const PbModelRequest& request, const Tensor& gradient) {
  return !gradient.shape.empty() && gradient.count() <= most_elements &&
         request.replicas == nullptr &&
         (request.optimizer_table->flags & PB_OPTIMIZER_ELEMENTWISE) != 0 &&
         has_bundled_rule(request);
}

std::vector<UpdateCall> join(const std::vector<UpdateCall>& calls, Buffers& buffers) {
  // By rank, and by whether there is a 16-bit copy to write.
  std::map<std::pair<size_t, bool>, std::vector<UpdateCall>> groups;
  for (const UpdateCall& call : calls) {
    groups[{call.gradient.shape.size(), static_cast<bool>(call.update.copy)}].push_back(call);
  }
  std::vector<UpdateCall> joined;
  joined.reserve(groups.size());
  for (const auto& [kind, parts] : groups) {
    joined.push_back(parts.size() == 1 ? parts.front() : as_one(parts, buffers));
  }
  return joined;
}

}  // namespace engine
