#include "plugins/backends/runtime/dependencies.hpp"

#include <algorithm>

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

// A step waits for all that are this far before it, so the time grows only as the program does.
constexpr size_t most_overtaken_steps = 32;

struct Footprint {
  struct Bytes {
    uintptr_t first;
    uintptr_t end;
  };
  std::vector<Bytes> reads;
  std::vector<Bytes> writes;
  // A plugin's layer may touch any memory. A loss, and an op with no result, write to the step
  // block, which any kernel may read.
  bool is_barrier = false;
  // An optimizer may keep memory of its own from one weight to the next.
  bool is_update = false;

  Footprint(const Step& step, const Frame& frame) {
    const auto add = [&](std::vector<Bytes>& list, const Tensors& tensors) {
      for (const Tensor& tensor : tensors) {
        if (tensor) {
          const auto first = reinterpret_cast<uintptr_t>(frame.at(tensor));
          list.push_back({first, first + tensor.span() * pb::size_of(tensor.type)});
        }
      }
    };
    add(writes, {step.workspace, step.cache});
    if (const auto* call = std::get_if<Call>(&step.work); call != nullptr && !call->update) {
      add(reads, call->inputs);
      add(writes, call->results);
      is_barrier = call->op->loss != nullptr || call->results.empty();
    } else {
      add(writes, step.operands);
      is_update = std::holds_alternative<UpdateCall>(step.subject);
      is_barrier = !is_update;
    }
  }

  static bool overlap(const std::vector<Bytes>& some, const std::vector<Bytes>& others) {
    return std::ranges::any_of(some, [&](Bytes a) {
      return std::ranges::any_of(others,
                                 [&](Bytes b) { return a.first < b.end && b.first < a.end; });
    });
  }
  [[nodiscard]] bool conflicts_with(const Footprint& other) const {
    return is_barrier || other.is_barrier || (is_update && other.is_update) ||
           overlap(writes, other.writes) || overlap(writes, other.reads) ||
           overlap(reads, other.writes);
  }
};

}  // namespace

std::vector<std::vector<size_t>> dependencies_of(std::span<const Step* const> steps,
                                                 const Frame& frame) {
  static_assert(2 * most_overtaken_steps <= 64);
  std::vector<Footprint> footprints;
  // Bit d is set if the step waits, at any remove, for the one d before it.
  std::vector<uint64_t> awaited;
  std::vector<std::vector<size_t>> dependencies(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    footprints.emplace_back(*steps[i], frame);
    uint64_t bits = 1;
    for (size_t distance = 1; distance <= i && distance < 2 * most_overtaken_steps; ++distance) {
      if ((bits >> distance & 1U) == 0 &&
          (distance >= most_overtaken_steps ||
           footprints[i].conflicts_with(footprints[i - distance]))) {
        dependencies[i].push_back(i - distance);
        bits |= awaited[i - distance] << distance;
      }
    }
    awaited.push_back(bits);
  }
  return dependencies;
}

}  // namespace engine
