#include "plugins/backends/engine/tuner.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "plugins/backends/engine/allocation.hpp"

namespace engine {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();
// Below this, the differences between candidates are noise.
constexpr double least_flops = 1e7;
// A later candidate must win by this much, so that a near tie goes the same way in every run.
constexpr double margin = 0.97;
constexpr double seconds_for_each = 0.05;
constexpr int most_runs = 10;
// A host's first run pays for little but cold caches, so one that is this far behind is its last.
constexpr double hopeless = 1.3;

// Memory of its own for one step's operands, so that tuning touches no weight. It holds random
// values, because zeros run faster than real data on some hardware.
class Scratch {
 public:
  Scratch(Device& device, const Step& step)
      : device_(device), block_(allocate(device, sizeof(StepBlock))) {
    StepBlock first;
    first.begin(0, 1, true);
    device.copy_in(block_.get(), &first, sizeof(first));
    for (const Tensor& operand : step.operands) {
      const Allocation& memory = held_.emplace_back(allocate(device, operand.bytes()));
      addresses_.resize(std::max(addresses_.size(), static_cast<size_t>(operand.buffer) + 1));
      addresses_[operand.buffer] = memory.get();
      pb::dispatch<float, pb::Bfloat16, pb::Float16>(
          operand.type, [&]<class T>(T) { fill<T>(memory.get(), operand.count()); });
    }
  }

  // Infinite for a kernel whose workspace does not fit, or that declines only when it is run.
  double seconds_of(const Kernel& kernel, double to_beat) {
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
    try {
      if (kernel.refresh) {
        kernel.refresh(frame);
      }
      return fastest_run([&] { kernel.run(frame); }, to_beat);
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      return never;
    }
  }

 private:
  double fastest_run(const std::function<void()>& run, double to_beat) {
    // The first run may load or generate code, so it does not count towards the time allowed.
    double best = device_.seconds_of(run);
    if (device_.context().device.type == PB_DEVICE_CPU &&
        best > std::max(hopeless * to_beat, seconds_for_each)) {
      return best;
    }
    // As in a step, so that a short kernel is not timed by what the host does to launch it.
    std::function<void()> replay;
    try {
      replay = device_.record(run);
    } catch (const pb::Error& error) {
      // It has just run, so it is the recording that it cannot bear, and another candidate may.
      throw pb::Unsupported(error.what());
    }
    double spent = 0;
    for (int runs = 1; runs < most_runs && spent < seconds_for_each; ++runs) {
      const double seconds = device_.seconds_of(replay ? replay : run);
      best = std::min(best, seconds);
      spent += seconds;
    }
    return best;
  }

  template <class T>
  void fill(std::byte* target, int64_t count) {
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

  Device& device_;
  Allocation block_;
  std::vector<Allocation> held_;
  std::vector<void*> addresses_;
};

// Calls take(name, kernel) for each candidate that builds, until it returns false.
template <class Take>
void build_each(const Candidates& candidates, const Take& take) {
  std::string refusal = "the back end has no kernel for it";
  bool built = false;
  for (const Candidate& candidate : candidates) {
    std::optional<Kernel> kernel;
    try {
      kernel = candidate.build();
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      refusal = error.what();
      continue;
    }
    built = true;
    if (!take(candidate.name, std::move(*kernel))) {
      break;
    }
  }
  if (!built) {
    throw pb::Unsupported(refusal);
  }
}

}  // namespace

Kernel choose(Device& device, const Step& step, const Candidates& candidates,
              const std::string& key, Choices& choices) {
  if (const auto made = choices.made.find(key); made != choices.made.end()) {
    const auto found = std::ranges::find(candidates, made->second, &Candidate::name);
    if (found == candidates.end()) {
      throw pb::Error("tuning chose '" + made->second + "', which is not on offer now");
    }
    return found->build();
  }
  Kernel chosen;
  if (choices.tuning && candidates.size() > 1 && step.flops >= least_flops) {
    Scratch scratch(device, step);
    double best = never;
    build_each(candidates, [&](const std::string& name, Kernel kernel) {
      if (const double seconds = scratch.seconds_of(kernel, best);
          !chosen.run || seconds < margin * best) {
        best = seconds;
        chosen = std::move(kernel);
        choices.made[key] = name;
      }
      return true;
    });
    return chosen;
  }
  const auto every = choices.made.find("*");
  int to_pass = every != choices.made.end() ? std::stoi(every->second) : 0;
  build_each(candidates, [&](const std::string& /*name*/, Kernel kernel) {
    chosen = std::move(kernel);
    return to_pass-- > 0;
  });
  return chosen;
}

}  // namespace engine
