#include "core/host/profiling/step_replay.hpp"

#include <numeric>

#include "core/base/numeric/durations.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/host/profiling/step_recorder.hpp"

namespace plugbench {
namespace {

int64_t steps_in(double seconds, double step_seconds) {
  // On a GPU each kernel of these steps holds two events until they are all over.
  constexpr double most_steps_at_once = 50;
  return static_cast<int64_t>(std::clamp(seconds / step_seconds, 1.0, most_steps_at_once));
}

// Takes a repeat's last step again, on the batch that is still on the device, so that the dataset
// sees nothing of it.
class StepReplay {
 public:
  StepReplay(const CaseSetup& setup, const PbStep& last) : setup_(setup), step_(last) {
    if (setup.trains()) {
      loss_ = setup.device.allocate(setup.device.shared_memory(), sizeof(double));
    }
    step_.loss = static_cast<double*>(loss_.get());
  }

  // Gives the repeat its `layer_seconds`, or the reason that it has none.
  void profile(Repeat& repeat) {
    if (setup_.model->info().kernels.empty()) {
      repeat.unmeasured["layer_seconds"] = "the model lists no kernels";
      return;
    }
    if (setup_.job.task == Task::profile) {
      run_in_turns(repeat.seconds / static_cast<double>(repeat.steps));
      const std::vector<double> plain = interquartile_mean(plain_);
      repeat.unprofiled_step_seconds = plain[0] + plain[1];
      if (setup_.generates()) {
        repeat.metrics["unprofiled_prefill_seconds"] = plain[0];
      }
    } else {
      run(short_profile_steps(repeat.steps, repeat.seconds), true);
    }
    const std::string no_hook = "the model does not call the hook around its kernels";
    if (const auto layers = interquartile_mean(profiled_);
        std::reduce(layers.begin(), layers.end()) > 0) {
      repeat.layer_seconds = layers;
    } else if (setup_.job.task == Task::profile) {
      throw pb::Unsupported("nothing to profile: " + no_hook);
    } else {
      repeat.unmeasured["layer_seconds"] = no_hook;
    }
  }

  // Lists in the repeat what met no independent oracle. No step may follow.
  void verify(Repeat& repeat) {
    const Model& model = *setup_.model;
    const bool can_verify = model.table().verify != nullptr;
    step_.learning_rate_factor = 1;  // at a schedule's end, an update that does nothing would pass
    try {
      ReportCollector report;
      if (can_verify) {
        model.call(model.table().verify, &step_, report.sink());
      }
      repeat.unchecked = std::exchange(report.notes, {});
      report.add_to(repeat);
      if (!model.is_network()) {
        repeat.unchecked.push_back(
            model.name() + ": it runs its own engine, for which plugbench has no oracle" +
            (can_verify ? "; its own check found nothing, but is not independent" : ""));
      } else if (repeat.unchecked.empty() && report.metrics["checked_kernels"] <= 0) {
        repeat.unchecked = {model.name() + ": " + setup_.device.name() + " checked no kernel"};
      }
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      repeat.unchecked = {error.what()};
    }
  }

 private:
  void run(int64_t steps, bool profiled) {
    step_.learning_rate_factor = 0;  // the same work, but one batch cannot make the model diverge
    // An event costs far more than a reading of the host's clock.
    StepRecorder recorder(setup_.device, setup_.device.asynchronous() ? 16 : 512);
    setup_.device.synchronize();
    recorder.start();
    for (int64_t step = 0; step < steps; ++step) {
      recorder.run(*setup_.model, step_, profiled);
      setup_.heartbeat.advance();
    }
    setup_.device.synchronize();
    const auto seconds_of = [&](const StepRecorder::Span& span) {
      return std::chrono::duration<double>(recorder.time_of(span.end) -
                                           recorder.time_of(span.begin))
          .count();
    };
    for (const StepRecorder::Step& step : recorder.steps) {
      if (!profiled) {
        const double prefill = seconds_of({0, step.begin, step.first_token.value_or(step.begin)});
        plain_.push_back({prefill, seconds_of(step) - prefill});
        continue;
      }
      std::vector<double>& parts = profiled_.emplace_back(setup_.model->info().kernels.size());
      for (const StepRecorder::Span& kernel : step.kernels) {
        if (kernel.index >= 0 && kernel.index < std::ssize(parts)) {
          const auto [all, marked] = step.runs.at(kernel.index);
          parts[static_cast<size_t>(kernel.index)] +=
              seconds_of(kernel) * static_cast<double>(all) / static_cast<double>(marked);
        }
      }
    }
  }

  // Profiled and plain steps take turns, so that drift touches both alike.
  void run_in_turns(double step_seconds) {
    // Long enough to fill a GPU's queue, and short against a machine's drift.
    constexpr double turn_seconds = 0.02;
    constexpr int64_t least_rounds = 2;
    // Long steps get these many rounds, unless that takes more than `most_overrun` times `seconds`.
    constexpr int64_t wanted_rounds = 12;
    constexpr double most_overrun = 30;
    constexpr int64_t most_profiled_steps = 5000;

    const double seconds = setup_.config.measure.seconds.value_or(1);  // for each kind
    const int64_t steps = steps_in(turn_seconds, step_seconds);
    const Stopwatch stopwatch;
    const auto wants = [&](int64_t round) {
      const double allowed = (round < wanted_rounds ? most_overrun : 2) * seconds;
      return round < least_rounds ||
             (stopwatch.seconds() < allowed && round * steps < most_profiled_steps);
    };
    for (int64_t round = 0; setup_.replicas.agreed(wants(round)); ++round) {
      // Each kind goes first in every other round, which cancels a steady drift.
      run(steps, round % 2 == 0);
      run(steps, round % 2 != 0);
    }
  }

  const CaseSetup& setup_;
  PbStep step_;
  Handle loss_;                                // null in inference
  std::vector<std::vector<double>> profiled_;  // the seconds of each step's kernels
  std::vector<std::vector<double>> plain_;     // each step's seconds of prefill, and of the rest
};

// Adds the device's peak FLOP/s and memory bandwidth, or the reason that they are not known.
void add_roof(const CaseSetup& setup, Repeat& repeat) {
  // Measuring takes about a second, which would be most of a shorter repeat.
  constexpr double shortest_repeat_seconds = 0.25;
  const Device& device = setup.device;
  if (setup.job.roof) {
    repeat.roof = setup.job.roof;
  } else if (device.table().measure_roof == nullptr) {
    repeat.unmeasured["roof"] = device.name() + " cannot measure it";
  } else if (setup.job.task != Task::profile &&
             (!setup.job.measures_roof || repeat.seconds < shortest_repeat_seconds)) {
    repeat.unmeasured["roof"] = "so short a run leaves it out; `plugbench profile` measures it";
  } else {
    setup.heartbeat.enter("measuring the roofline", setup.components.backend.name);
    const Stopwatch stopwatch;
    try {
      Roof roof;
      device.call(device.table().measure_roof, setup.config.precision, &roof.flops_per_second,
                  &roof.bytes_per_second);
      if (const auto slot = device.table().measure_read_bandwidth;
          slot != nullptr && setup.generates()) {
        roof.read_bytes_per_second = device.query<double>(slot);
      }
      for (const double rate :
           {roof.flops_per_second, roof.bytes_per_second, roof.read_bytes_per_second.value_or(1)}) {
        if (!std::isfinite(rate) || rate <= 0) {
          throw pb::Error(device.name() + ": its roofline is not a positive number");
        }
      }
      repeat.roof = roof;
    } catch (const pb::Error& error) {
      repeat.unmeasured["roof"] = error.what();
    }
    repeat.setup_seconds["roof"] = stopwatch.seconds();
  }
}

}  // namespace

int64_t short_profile_steps(int64_t steps, double seconds) {
  constexpr double share_of_repeat = 0.125;
  constexpr double longest_seconds = 0.5;
  constexpr double steps_to_drop_one = 4.5;
  const double step_seconds = seconds / static_cast<double>(steps);
  const double wanted = std::max(share_of_repeat * seconds, steps_to_drop_one * step_seconds);
  return steps_in(std::min(wanted, longest_seconds), step_seconds);
}

void profile_and_verify(const CaseSetup& setup, const PbStep& last_step, Repeat& repeat) {
  StepReplay replay(setup, last_step);
  Stopwatch stopwatch;
  setup.heartbeat.enter("profiling", setup.components.step_culprit);
  replay.profile(repeat);
  repeat.setup_seconds["profile"] = stopwatch.lap();
  if (setup.config.verify) {
    setup.heartbeat.enter("verifying", setup.components.step_culprit);
    replay.verify(repeat);
    repeat.setup_seconds["verification"] = stopwatch.lap();
  }
  add_roof(setup, repeat);
}

}  // namespace plugbench
