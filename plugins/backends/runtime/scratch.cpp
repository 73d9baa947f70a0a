#include "plugins/backends/runtime/scratch.hpp"

#include <algorithm>
#include <map>
#include <plugbench/random.hpp>

namespace engine {
namespace {

constexpr double seconds_for_each = 0.05;
constexpr int most_runs = 10;
// A host's first run pays for little but cold caches, so one that is this far behind is its last.
constexpr double hopeless = 1.3;

}  // namespace

Scratch::Scratch(Device& device, const Tensors& operands)
    : device_(device), block_(allocate(device, sizeof(StepBlock))) {
  StepBlock first;
  first.begin(0, 1, true);
  device.copy_in(block_.get(), &first, sizeof(first));
  // Several operands may be views of one buffer.
  std::map<BufferId, Tensor> wholes;
  for (const Tensor& operand : operands) {
    Tensor& whole = wholes.try_emplace(operand.buffer, Tensor{{1}, operand.type}).first->second;
    whole.shape[0] = std::max(whole.shape[0], operand.offset + operand.span());
  }
  for (const auto& entry : wholes) {
    const Tensor& whole = entry.second;
    std::byte* memory = held_.emplace_back(allocate(device, whole.bytes())).get();
    addresses_.resize(entry.first);
    addresses_.push_back(memory);
    // All of a CPU's threads do this, so the pages come sooner, and lie as a model's do.
    if (!is_real(whole.type) || device.context().device.type == PB_DEVICE_CPU) {
      device.zero(memory, whole.bytes());
    }
    if (is_real(whole.type)) {
      pb::dispatch_real(whole.type, [&]<class T>(T) { fill<T>(memory, whole.count()); });
    }
  }
}

void Scratch::set(const Tensor& operand, int64_t value) {
  device_.copy_in(static_cast<int64_t*>(addresses_[operand.buffer]) + operand.offset, &value,
                  sizeof(value));
}

double Scratch::seconds_of(const Kernel& kernel, double to_beat) {
  const uint64_t bytes = aligned(kernel.workspace_bytes) + aligned(kernel.cache_bytes);
  if (bytes > device_.available_bytes()) {
    return never;
  }
  const Allocation extra = allocate(device_, bytes);
  device_.zero(extra.get(), bytes);
  Frame frame{device_.context(), reinterpret_cast<StepBlock*>(block_.get()),
              extra.get() + aligned(kernel.workspace_bytes), addresses_};
  frame.context.state = &frame.block->state;
  frame.context.workspace = extra.get();
  frame.context.workspace_bytes = kernel.workspace_bytes;
  if (kernel.refresh) {
    kernel.refresh(frame);
  }
  return fastest_run([&] { kernel.run(frame); }, to_beat);
}

double Scratch::fastest_run(const std::function<void()>& run, double to_beat) {
  // The first run may load or generate code, so it does not count towards the time allowed.
  double best = never;
  if (device_.context().device.type == PB_DEVICE_CPU) {
    best = device_.seconds_of(run);
    if (best > std::max(hopeless * to_beat, seconds_for_each)) {
      return best;
    }
  } else {
    run();
  }
  // As in a step. A kernel that cannot be recorded fails here, and not in the middle of a case.
  const std::function<void()> replay = device_.record(run);
  double spent = 0;
  for (int runs = 1; runs < most_runs && spent < seconds_for_each; ++runs) {
    const double seconds = device_.seconds_of(replay ? replay : run);
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

template <class T>
void Scratch::fill(std::byte* target, int64_t count) {
  std::vector<T> piece(static_cast<size_t>(std::min(count, int64_t{1} << 20)));
  const pb::Random random(held_.size());
  for (int64_t i = 0; i < std::ssize(piece); ++i) {
    piece[i] = T((random.uniform(i) - 0.5F) / 8);
  }
  for (int64_t first = 0; first < count; first += std::ssize(piece)) {
    device_.copy_in(target + first * sizeof(T), piece.data(),
                    std::min(std::ssize(piece), count - first) * sizeof(T));
  }
}

}  // namespace engine
