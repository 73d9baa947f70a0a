// What is kept of a repeat's steps, in memory that does not grow with their number.
#pragma once

#include <cmath>
#include <format>

#include "core/host/timing/soak.hpp"

namespace plugbench {

// The two stages of generation, over the timed steps.
class GenerationStatistics {
 public:
  explicit GenerationStatistics(const CaseSetup& setup) : setup_(setup) {}

  // Call it on every replica. A stage lasts as long as the slowest takes, as a whole step does.
  void add(const FinishedStep& step) {
    const double prefill = setup_.replicas.largest(step.prefill_seconds);
    const double decode = setup_.replicas.largest(step.decode_seconds);
    prefill_seconds_ += prefill;
    decode_seconds_ += decode;
    first_tokens_.add(prefill);
    output_tokens_.add(decode / std::max(1.0, decoded_tokens_));
  }

  // Call it once the repeat's `samples` is set.
  void add_to(Repeat& repeat) const {
    const auto add_rate = [&](const char* name, double tokens, double seconds, const char* none) {
      if (tokens > 0 && seconds > 0) {
        repeat.metrics[name] = tokens * static_cast<double>(repeat.samples) / seconds;
      } else {
        repeat.unmeasured[name] = tokens > 0 ? "the stage took no time that can be measured" : none;
      }
    };
    add_rate(prefill_rate_key, static_cast<double>(setup_.model->info().sample_tokens),
             prefill_seconds_, "the model does not count the tokens of its prompts");
    add_rate(decode_rate_key, decoded_tokens_, decode_seconds_,
             "the only new token comes from the prompt, so nothing is decoded");
    repeat.metrics[first_token_key] = prefill_seconds_ / static_cast<double>(repeat.steps);
    repeat.token_histograms[first_token_p99_key] = first_tokens_.histogram();
    if (repeat.metrics.contains(decode_rate_key)) {
      repeat.token_histograms[output_token_p99_key] = output_tokens_.histogram();
    } else {
      repeat.unmeasured[output_token_p99_key] = repeat.unmeasured[decode_rate_key];
    }
  }

 private:
  const CaseSetup& setup_;
  double decoded_tokens_ = static_cast<double>(setup_.model->info().new_tokens - 1);  // a request's
  double prefill_seconds_ = 0;
  double decode_seconds_ = 0;
  HistogramBuilder first_tokens_;
  HistogramBuilder output_tokens_;
};

class StepStatistics {
 public:
  // Fills in `repeat` as the steps come. `soak` may be null.
  StepStatistics(const CaseSetup& setup, Repeat& repeat, Soak* soak)
      : setup_(setup), repeat_(repeat), soak_(soak) {
    repeat.step_seconds.reserve(kept_steps);
    repeat.losses.reserve(kept_steps);
    if (setup.generates()) {
      generation_.emplace(setup);
    }
  }

  // These take the steps in order, on every replica. They fail as PB_DIVERGED on a loss of its own
  // that has diverged, and keep the mean over the replicas.
  void add_warm_up(const FinishedStep& step) {
    check(step, ++repeat_.warmup_steps, "warm-up step");
  }
  void add_timed(const FinishedStep& step, const SensorReadings& sensors) {
    const int64_t number = ++repeat_.steps;
    check(step, number, "step");
    histogram_.add(step.seconds);
    timeline_.add_step(step.seconds, sensors);
    if (generation_) {
      generation_->add(step);
    }
    wait_seconds_ += step.input_wait_seconds;
    loss_sum_ += last_loss_.value_or(0);
    loss_count_ += last_loss_ ? 1 : 0;
    if (number <= kept_steps) {
      repeat_.step_seconds.push_back(step.seconds);
      if (last_loss_) {
        repeat_.losses.push_back(*last_loss_);
      }
    }
    unlogged_seconds_ += step.seconds;
    if (const auto every = setup_.config.measure.log_every; every && number % *every == 0) {
      const double samples =
          static_cast<double>(*every) * static_cast<double>(setup_.config.samples_per_step());
      setup_.records.write(
          StepLog{number, last_loss_, samples / std::exchange(unlogged_seconds_, 0)});
    }
  }

  // Over the timed steps since the last call; nothing when there were none, or in inference.
  void add_mean_loss(Metrics& metrics) {
    if (loss_count_ > 0) {
      metrics["mean_loss"] = std::exchange(loss_sum_, 0) / std::exchange(loss_count_, 0);
    }
  }

  // Call it once the repeat's `seconds` is set.
  void finish() {
    repeat_.samples = repeat_.steps * setup_.config.samples_per_step();
    repeat_.step_histogram = histogram_.histogram();
    repeat_.timeline = timeline_.timeline(setup_.config.samples_per_step());
    if (const std::optional<double> slowdown = slowdown_of(repeat_.timeline)) {
      repeat_.metrics[slowdown_key] = *slowdown;
    } else {
      repeat_.unmeasured[slowdown_key] = "it takes two timed steps";
    }
    repeat_.setup_seconds["first_step"] = first_step_.seconds;
    repeat_.metrics["input_wait_fraction"] = std::min(1.0, wait_seconds_ / repeat_.seconds);
    if (last_loss_) {
      repeat_.metrics["loss"] = *last_loss_;
    }
    if (generation_) {
      generation_->add_to(repeat_);
    } else if (const auto tokens = static_cast<double>(setup_.model->info().sample_tokens);
               tokens > 0) {
      repeat_.metrics[token_rate_key] =
          tokens * static_cast<double>(repeat_.samples) / repeat_.seconds;
    }
  }

 private:
  static constexpr int64_t kept_steps = 10'000;
  static constexpr double divergence_factor = 1e6;

  void check(const FinishedStep& step, int64_t number, const char* kind) {
    first_step_ = repeat_.warmup_steps + repeat_.steps == 1 ? step : first_step_;
    if (soak_ != nullptr) {
      soak_->check(step, kind, number);
    }
    if (!setup_.trains()) {
      return;
    }
    const std::string& model = setup_.components.model.name;
    if (!step.loss) {
      throw pb::Error(std::format("{}: it wrote no loss in {} {}", model, kind, number));
    }
    const double first = first_step_.loss.value_or(0);
    if (!std::isfinite(*step.loss) || *step.loss > divergence_factor * std::max(1.0, first)) {
      throw pb::Error(std::format("{}: the loss is {:.6g} in {} {}, and began at {:.6g}; {}", model,
                                  *step.loss, kind, number, first,
                                  std::isfinite(first) ? "lower the learning rate"
                                                       : "check the data and the initial weights"),
                      PB_DIVERGED);
    }
    last_loss_ = setup_.replicas.mean(*step.loss);
  }

  const CaseSetup& setup_;
  Repeat& repeat_;
  Soak* soak_;
  HistogramBuilder histogram_;
  TimelineBuilder timeline_;
  std::optional<GenerationStatistics> generation_;
  FinishedStep first_step_;
  double wait_seconds_ = 0;
  double unlogged_seconds_ = 0;
  std::optional<double> last_loss_;
  double loss_sum_ = 0;
  double loss_count_ = 0;
};

}  // namespace plugbench
