#include "core/worker/layer_profile.hpp"

#include <algorithm>
#include <numeric>

#include "core/worker/kernel_timer.hpp"
#include "core/worker/stopwatch.hpp"

namespace plugbench {
namespace {

using Parts = std::vector<double>;  // of one step, in seconds

// On a GPU each kernel of these steps holds two events until they are all over.
constexpr double most_steps_at_once = 50;

double sum_of(const Parts& parts) {
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// Each part's mean over the steps that remain without the fastest and the slowest quarter. A hiccup
// does not move it, and unlike medians the parts still add up to a step.
Parts typical(std::vector<Parts> steps) {
  std::ranges::sort(steps, {}, sum_of);
  const size_t dropped = steps.size() / 4;
  Parts means(steps.front().size());
  for (size_t step = dropped; step < steps.size() - dropped; ++step) {
    for (size_t part = 0; part < means.size(); ++part) {
      means[part] += steps[step][part] / static_cast<double>(steps.size() - 2 * dropped);
    }
  }
  return means;
}

int64_t steps_in(double seconds, double step_seconds) {
  return static_cast<int64_t>(std::clamp(seconds / step_seconds, 1.0, most_steps_at_once));
}

class Profiler {
 public:
  Profiler(Encore& encore, Heartbeat& heartbeat)
      : encore_(encore), heartbeat_(heartbeat), clock_(encore.device()) {
    encore.device().synchronize();
  }

  void run_profiled(int64_t steps) {
    KernelTimer timer(clock_);
    std::vector<size_t> ends;
    run(steps, &timer.hook(), [&] { ends.push_back(timer.runs().size()); });
    size_t next = 0;
    for (const size_t end : ends) {
      Parts& parts = profiled_.emplace_back(encore_.kernels().size());
      for (; next < end; ++next) {
        const KernelTimer::Run& one = timer.runs()[next];
        if (one.kernel >= 0 && one.kernel < std::ssize(parts)) {
          parts[static_cast<size_t>(one.kernel)] += seconds_between(one.begin, one.end);
        }
      }
    }
  }

  void run_plain(int64_t steps) {
    std::vector<DeviceClock::Mark> ends;
    DeviceClock::Mark begin = run(steps, nullptr, [&] { ends.push_back(clock_.mark()); });
    for (const DeviceClock::Mark end : ends) {
      plain_.push_back({seconds_between(std::exchange(begin, end), end)});
    }
  }

  void add_to(Repeat& repeat) const {
    if (Parts layers = typical(profiled_); sum_of(layers) > 0) {
      repeat.layer_seconds = std::move(layers);
    } else {
      repeat.unmeasured["layer_seconds"] = "the model does not call the hook around its kernels";
    }
    if (!plain_.empty()) {
      repeat.unprofiled_step_seconds = typical(plain_).front();
    }
  }

 private:
  // Returns the start of the first step.
  DeviceClock::Mark run(int64_t steps, KernelHook* hook, const std::function<void()>& queued) {
    clock_.start();
    const DeviceClock::Mark begin = clock_.mark();
    for (int64_t step = 0; step < steps; ++step) {
      encore_.step(hook);
      queued();
      heartbeat_.advance();
    }
    encore_.device().synchronize();
    return begin;
  }

  [[nodiscard]] double seconds_between(DeviceClock::Mark begin, DeviceClock::Mark end) const {
    return std::chrono::duration<double>(clock_.time_of(end) - clock_.time_of(begin)).count();
  }

  Encore& encore_;
  Heartbeat& heartbeat_;
  DeviceClock clock_;
  std::vector<Parts> profiled_;
  std::vector<Parts> plain_;
};

}  // namespace

int64_t short_profile_steps(int64_t steps, double seconds) {
  constexpr double share_of_repeat = 0.125;
  constexpr double longest_seconds = 0.5;
  constexpr double steps_to_drop_one = 4.5;
  const double step_seconds = seconds / static_cast<double>(steps);
  const double wanted = std::max(share_of_repeat * seconds, steps_to_drop_one * step_seconds);
  return steps_in(std::min(wanted, longest_seconds), step_seconds);
}

void add_short_profile(Encore& encore, Heartbeat& heartbeat, Repeat& repeat) {
  if (encore.kernels().empty()) {
    repeat.unmeasured["layer_seconds"] = "the model lists no kernels";
    return;
  }
  Profiler profiler(encore, heartbeat);
  profiler.run_profiled(short_profile_steps(repeat.steps, repeat.seconds));
  profiler.add_to(repeat);
}

void add_long_profile(Encore& encore, double seconds, Team& team, Heartbeat& heartbeat,
                      Repeat& repeat) {
  // Long enough to fill a GPU's queue, and short against a machine's drift.
  constexpr double turn_seconds = 0.02;
  constexpr int64_t least_rounds = 2;
  // Long steps get these many rounds, unless that takes more than `patience` times `seconds`.
  constexpr int64_t wanted_rounds = 12;
  constexpr double patience = 30;
  constexpr int64_t most_steps = 5000;

  const int64_t steps = steps_in(turn_seconds, repeat.seconds / static_cast<double>(repeat.steps));
  Profiler profiler(encore, heartbeat);
  const Stopwatch stopwatch;
  const auto wants = [&](int64_t round) {
    const double allowed = (round < wanted_rounds ? patience : 2) * seconds;
    return round < least_rounds || (stopwatch.seconds() < allowed && round * steps < most_steps);
  };
  for (int64_t round = 0; team.agreed(wants(round)); ++round) {
    // Each kind goes first in every other round, which cancels a steady drift.
    for (const bool profiled : {round % 2 == 0, round % 2 != 0}) {
      profiled ? profiler.run_profiled(steps) : profiler.run_plain(steps);
    }
  }
  profiler.add_to(repeat);
  if (repeat.layer_seconds.empty()) {
    throw pb::Unsupported("nothing to profile: " + repeat.unmeasured.at("layer_seconds"));
  }
}

}  // namespace plugbench
