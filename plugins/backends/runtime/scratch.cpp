#include "plugins/backends/runtime/scratch.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <plugbench/random.hpp>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace engine {
namespace {

constexpr double seconds_for_each = 0.05;
constexpr int most_runs = 10;
constexpr double least_timed_seconds = 100e-6;
constexpr double most_copies = 16;
// A host's first run pays for little but cold caches, so one that is this far behind is its last.
constexpr double hopeless = 1.3;

#if defined(__x86_64__)
[[gnu::target("clflushopt")]] void flush_line(std::byte* line) {
  __builtin_ia32_clflushopt(line);
}
#endif

// Takes memory out of all the host's caches, where the processor has a quick way to.
void evict([[maybe_unused]] std::span<std::byte> memory) {
#if defined(__x86_64__)
  constexpr size_t line_bytes = 64;
  static const bool can_flush = [] {
    std::array<unsigned, 4> registers{};
    auto& [eax, ebx, ecx, edx] = registers;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_CLFLUSHOPT) != 0;
  }();
  for (size_t at = 0; can_flush && at < memory.size(); at += line_bytes) {
    flush_line(&memory[at]);
  }
  __builtin_ia32_mfence();
#endif
}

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
    whole.constant = operand.constant;
    whole.shape[0] = std::max(whole.shape[0], operand.offset + operand.span());
  }
  for (const auto& entry : wholes) {
    const Tensor& whole = entry.second;
    std::byte* memory = held_.emplace_back(allocate(device, whole.bytes())).get();
    addresses_.resize(entry.first);
    addresses_.push_back(memory);
    if (whole.constant) {
      constants_.emplace_back(memory, whole.bytes());
    }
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
  // In a step of inference, the other layers have pushed this one's weights out of a CPU's caches.
  std::vector<std::span<std::byte>> cold;
  if (device_.context().device.type == PB_DEVICE_CPU) {
    cold = constants_;
    cold.emplace_back(static_cast<std::byte*>(frame.cache), kernel.cache_bytes);
  }
  return fastest_run([&] { kernel.run(frame); }, cold, to_beat);
}

double Scratch::fastest_run(const std::function<void()>& run,
                            std::span<const std::span<std::byte>> cold, double to_beat) {
  const auto time = [&](const std::function<void()>& work) {
    std::ranges::for_each(cold, evict);
    return device_.seconds_of(work);
  };
  // The first run may load or generate code, so it does not count towards the time allowed.
  double best = never;
  std::function<void()> timed = run;
  size_t copies = 1;
  if (device_.context().device.type == PB_DEVICE_CPU) {
    best = time(run);
    if (best > std::max(hopeless * to_beat, seconds_for_each)) {
      return best;
    }
  } else {
    run();
    // A short kernel follows itself, as others do in a step, or the events around it would hide
    // its time.
    copies = static_cast<size_t>(std::clamp(least_timed_seconds / time(run), 1.0, most_copies));
    // A kernel that cannot be recorded fails here, and not in the middle of a case.
    timed = device_.record({{[&] {
      for (size_t copy = 0; copy < copies; ++copy) {
        run();
      }
    }}});
  }
  double spent = 0;
  for (int runs = 1; runs < most_runs && spent < seconds_for_each; ++runs) {
    const double seconds = time(timed);
    best = std::min(best, seconds / static_cast<double>(copies));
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
