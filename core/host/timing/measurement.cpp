#include "core/host/timing/measurement.hpp"

#include <format>
#include <numbers>

#include "core/base/numeric/durations.hpp"
#include "core/base/system/process/this_process.hpp"
#include "core/host/timing/device_counters.hpp"
#include "core/host/timing/step_statistics.hpp"

namespace plugbench {
namespace {

// For the update `index`, from 0; docs/reference/experiments.md gives the formulas. A cosine with
// no length of its own ends after `repeat_updates`, which is more than `index` and may be infinite.
double learning_rate_factor(const Schedule& schedule, int64_t index, double repeat_updates) {
  const auto warm_up = static_cast<double>(schedule.warmup_steps);
  if (index < schedule.warmup_steps) {
    return static_cast<double>(index + 1) / warm_up;
  }
  const int64_t since = index - schedule.warmup_steps;
  switch (schedule.type) {
    case Decay::constant: break;
    case Decay::step: return std::pow(schedule.gamma, since / schedule.step_size);
    case Decay::cosine: {
      const double total =
          schedule.total_steps ? static_cast<double>(*schedule.total_steps) : repeat_updates;
      const double done = std::min(1.0, static_cast<double>(since) / (total - warm_up));
      return std::lerp(schedule.final_factor, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
    }
  }
  return 1;
}

class Measurement {
 public:
  Measurement(CaseSetup& setup, StepTimer& timer, Tracer* tracer, Soak* soak)
      : setup_(setup), timer_(timer), tracer_(tracer), soak_(soak) {
    if (measure_.epochs) {
      total_steps_ = std::min(*measure_.epochs, INT64_MAX / epoch_steps_) * epoch_steps_;
    }
    if (measure_.until || replicas_.agreed(setup.evaluator != nullptr)) {
      const bool each_epoch = measure_.until || (total_steps_ && counts_epochs());
      evaluation_steps_ = measure_.eval_every.value_or(each_epoch ? epoch_steps_ : INT64_MAX);
    }
  }

  std::pair<Repeat, PbStep> run() {
    const bool warms_up = measure_.warmup_steps != 0;
    heartbeat_.enter(warms_up ? "warming up" : "measuring", setup_.components.step_culprit);
    loader_.set_paused(true);
    loader_.begin_pass();
    const Stopwatch clock;
    if (warms_up) {
      warm_up();
    }
    repeat_.setup_seconds = {{"warm_up", warms_up ? clock.seconds() : 0}, {"evaluation", 0}};
    loader_.reset_times();
    std::optional<Evaluation> last;
    if (measure_.until) {
      last = run_to_target(*measure_.until, clock);
    } else {
      while (run_stretch()) {
        record(evaluate(ReportCollector()));
      }
    }
    finish(last);
    step_.first_token = nullptr;
    return {std::move(repeat_), step_};
  }

  // Throws, naming the sample, if the steps or the evaluation read a value that is not finite.
  void blame_the_data() const {
    heartbeat_.enter("checking the data", setup_.components.dataset.name);
    loader_.set_paused(true);
    const auto search = [&](const DataLoader& loader, int64_t last, bool prefers_test) {
      if (const auto sample = find_bad_sample(loader, last, heartbeat_)) {
        const char* split = prefers_test && setup_.splits.has_test() ? "in the test split, " : "";
        throw pb::Error(std::format("{}: {}{}, which spoils the results of {}; mend the data",
                                    loader.dataset.name(), split, *sample, setup_.model->name()),
                        PB_DIVERGED);
      }
    };
    if (evaluating_) {
      search(setup_.evaluator->loader, setup_.evaluator->loader.order.batches_per_epoch() - 1,
             true);
    }
    search(loader_, is_resident_ ? 0 : repeat_.warmup_steps + repeat_.steps - 1, !setup_.trains());
  }

 private:
  // Whether the steps work through data that means something, so that an epoch's end is an event.
  [[nodiscard]] bool counts_epochs() const {
    return measure_.epochs || (!is_resident_ && !setup_.has_random_data());
  }

  // Warm-up included. Under `seconds`, what the pace so far would come to. Infinite if unknown.
  [[nodiscard]] double expected_updates(bool warming_up) const {
    const std::optional<int64_t> warm_up_steps =
        warming_up ? measure_.warmup_steps : next_index_ - timed_steps_;
    if (!warm_up_steps || (!total_steps_ && fraction_ == 0)) {
      return HUGE_VAL;
    }
    return static_cast<double>(*warm_up_steps) +
           (total_steps_ ? static_cast<double>(*total_steps_)
                         : static_cast<double>(timed_steps_) / fraction_);
  }

  void queue_step(bool warming_up) {
    heartbeat_.blame(setup_.components.dataset.name);
    step_.fields = loader_.next();
    if (warming_up && next_index_ == 0) {
      // The first step can be very slow, and a queue that filled meanwhile would flatter the rate.
      loader_.set_paused(true);
    }
    heartbeat_.blame(setup_.components.step_culprit);
    double* loss = timer_.input_ready();
    step_.loss = setup_.trains() ? loss : nullptr;
    step_.first_token = setup_.generates() ? StepTimer::on_first_token : nullptr;
    // Every step of a soak is step 0, with a learning rate of 0.
    if (!measure_.soak) {
      step_.index = next_index_;
      step_.learning_rate_factor = learning_rate_factor(setup_.config.update.schedule, next_index_,
                                                        expected_updates(warming_up));
    }
    if (tracer_ != nullptr && !warming_up) {
      tracer_->run(*setup_.model, step_);
    } else {
      setup_.model->step(step_);
    }
    if (soak_ != nullptr) {
      soak_->fetch(step_);
    }
    timer_.step_queued(setup_.model->name());
    if (setup_.averager) {
      setup_.averager->check_step(setup_.model->name());
    }
    ++next_index_;
    heartbeat_.advance();
  }

  // These wait for the device, which may be waiting for the other replicas.
  std::optional<FinishedStep> collect(bool all) {
    const ReplicaGroup::Wait wait(replicas_);
    return timer_.collect(all);
  }
  void synchronize() const {
    const ReplicaGroup::Wait wait(replicas_);
    setup_.device.synchronize();
  }

  void warm_up() {
    const std::optional<int64_t> steps = measure_.warmup_steps;
    // The steps that the loader's queue can serve say nothing of the later ones.
    SteadyStateDetector detector(loader_.queue_length() + 1, longest_warm_up_seconds);
    const auto add_finished = [&](bool all) {
      while (const auto step = collect(all)) {
        statistics_.add_warm_up(*step);
        detector.add(step->seconds);
      }
    };
    synchronize();
    replicas_.barrier();
    timer_.start();
    while (steps ? next_index_ < *steps : !replicas_.agreed(detector.done())) {
      loader_.set_paused(false);
      queue_step(true);
      // Slow steps may end the warm-up after two, so a third is not queued until those have ended.
      add_finished(next_index_ <= 2);
    }
    add_finished(true);
    loader_.set_paused(true);
  }

  [[nodiscard]] double fraction_done(double seconds) const {
    constexpr double least_timed_steps = 2;  // under `seconds`
    if (tracer_ != nullptr && tracer_->full()) {
      return 1;
    }
    const auto steps = static_cast<double>(timed_steps_);
    return total_steps_
               ? steps / static_cast<double>(*total_steps_)
               : std::min({1.0, seconds / measure_.seconds.value_or(0), steps / least_timed_steps});
  }

  // Runs timed steps until the last one or the next evaluation. Returns whether more are to come.
  bool run_stretch() {
    const auto take_traffic = [&] {
      return setup_.averager ? setup_.averager->take_traffic() : Traffic();
    };
    heartbeat_.set_stage("measuring");
    synchronize();
    if (tracer_ != nullptr && timed_steps_ == 0) {
      tracer_->start();
    }
    take_traffic();
    replicas_.barrier();
    replicas_.gather_seconds = 0;
    counters_.start();
    const Stopwatch stopwatch;
    timer_.start();
    loader_.set_paused(false);
    do {
      queue_step(false);
      ++timed_steps_;
      while (const auto step = collect(false)) {
        statistics_.add_timed(*step, counters_.take_readings());
      }
      const double seconds = stopwatch.seconds();
      counters_.tick(seconds);
      fraction_ = replicas_.agreed(fraction_done(repeat_.seconds + seconds));
      heartbeat_.set_fraction(fraction_);
    } while (fraction_ < 1 && timed_steps_ % evaluation_steps_ != 0);
    synchronize();
    replicas_.barrier();
    loader_.set_paused(true);
    const double own_seconds = stopwatch.seconds();
    gather_seconds_ += replicas_.gather_seconds;
    const double agreed_seconds = replicas_.agreed(own_seconds);
    repeat_.seconds += agreed_seconds;
    // Replicas leave a barrier at different moments, and the difference is no part of their work.
    gather_seconds_ += agreed_seconds - own_seconds;
    counters_.stop();
    traffic_ += take_traffic();
    while (const auto step = collect(true)) {
      statistics_.add_timed(*step, counters_.take_readings());
    }
    return replicas_.agreed(fraction_done(repeat_.seconds) < 1);
  }

  // With no evaluator, it has only the training loss.
  Evaluation evaluate(auto&& report) {
    Evaluation evaluation{timed_steps_, std::nullopt, repeat_.seconds};
    if (setup_.evaluator) {
      heartbeat_.set_stage("evaluating");
      const Stopwatch stopwatch;
      evaluating_ = true;
      evaluation.metrics = setup_.evaluator->run(next_index_, report, heartbeat_);
      synchronize();
      evaluating_ = false;
      repeat_.setup_seconds["evaluation"] += stopwatch.seconds();
    }
    if (counts_epochs() && timed_steps_ % epoch_steps_ == 0) {
      evaluation.epoch = timed_steps_ / epoch_steps_;
    }
    statistics_.add_mean_loss(evaluation.metrics);
    return evaluation;
  }

  // For all but the last evaluation, which always has a place.
  void record(const Evaluation& evaluation) {
    constexpr int64_t kept_evaluations = 10'000;
    if (++evaluations_ < kept_evaluations) {
      setup_.records.write(evaluation);
    }
  }

  // Returns the last evaluation. `clock` has run since before the first step.
  Evaluation run_to_target(Target target, const Stopwatch& clock) {
    double best = NAN;
    while (true) {
      const bool more = run_stretch();
      Evaluation evaluation = evaluate(ReportCollector());
      bool reached = false;
      if (replicas_.rank() == 0) {
        const auto& [name, found] = target_metric(target.metric, evaluation.metrics);
        target.metric = name.starts_with(training_prefix) ? name : target.metric;
        best = target.at_least ? std::fmax(best, found) : std::fmin(best, found);
        reached = target.met_by(found);
      }
      if (reached) {
        repeat_.metrics["seconds_to_target"] = setup_.data_seconds + clock.seconds();
        repeat_.metrics["samples_to_target"] =
            static_cast<double>(next_index_ * setup_.config.samples_per_step());
      } else if (!more) {
        repeat_.unmeasured["samples_to_target"] = repeat_.unmeasured["seconds_to_target"] =
            std::format("the best {} by step {} was {:.6g}, and the target is at {} {}",
                        target.metric, repeat_.steps, best, target.at_least ? "least" : "most",
                        target.value());
      }
      if (!more || replicas_.agreed(reached)) {
        return evaluation;
      }
      record(evaluation);
    }
  }

  // Timing a few steps must not cost a pass over a large training split.
  [[nodiscard]] bool evaluation_is_too_long() const {
    constexpr double negligible_seconds = 1;
    const auto batches = static_cast<double>(setup_.evaluator->loader.order.batches_per_epoch());
    const double step_seconds = repeat_.seconds / static_cast<double>(timed_steps_);
    return !setup_.splits.has_test() && !setup_.asks_for_evaluation() && evaluations_ == 0 &&
           batches * (step_seconds + setup_.resident_load_seconds) >
               std::max(repeat_.seconds, negligible_seconds);
  }

  void add_last_evaluation(std::optional<Evaluation> last) {
    ReportCollector report(setup_.job.artifact_folder);
    if (setup_.evaluator && !last && evaluation_is_too_long()) {
      repeat_.notes.push_back(std::format(
          "not evaluated: there is no test split, and a pass over the {} training samples would "
          "take longer than the timed steps; measure.epochs or measure.eval_every asks for one",
          setup_.data->info().length));
    } else if (setup_.evaluator && !last) {
      last = evaluate(report);
    } else if (setup_.evaluator && setup_.job.artifact_folder) {
      // Again, for its files: writing them on the clock would slow the first repeat alone.
      heartbeat_.set_stage("evaluating");
      setup_.evaluator->run(next_index_, report, heartbeat_);
    }
    if (last) {
      setup_.records.write(*last);
      repeat_.metrics.merge(last->metrics);
    }
    report.add_to(repeat_);
  }

  void finish(const std::optional<Evaluation>& last) {
    const Device& device = setup_.device;
    const Model& model = *setup_.model;
    repeat_.peak_memory_bytes.host = peak_resident_bytes();
    if (device.asynchronous()) {
      repeat_.peak_memory_bytes.device = device.table().peak_bytes(device.handle());
    }
    statistics_.finish();
    repeat_.load_seconds =
        loader_.load_seconds(repeat_.metrics["input_wait_fraction"] * repeat_.seconds /
                             static_cast<double>(repeat_.steps));
    counters_.add_to(repeat_);
    add_replica_times(replicas_, device, traffic_, gather_seconds_, repeat_);
    heartbeat_.enter("finishing", setup_.components.model.name);
    if (!setup_.trains()) {
      repeat_.metrics.merge(read_self_checks(model));
    }
    ReportCollector report(setup_.job.artifact_folder);
    if (model.table().report != nullptr) {
      model.call(model.table().report, report.sink());
    }
    // Once for a case, and not for the random data of a pure speed test.
    if (setup_.trains() && setup_.job.artifact_folder && model.table().read != nullptr &&
        (setup_.config.weights.save || !setup_.has_random_data())) {
      check_trained_weights(model);
    }
    add_last_evaluation(last);
    report.add_to(repeat_);
  }

  CaseSetup& setup_;
  StepTimer& timer_;
  Tracer* tracer_;
  Soak* soak_;
  const Measure& measure_ = setup_.config.measure;
  Heartbeat& heartbeat_ = setup_.heartbeat;
  ReplicaGroup& replicas_ = setup_.replicas;
  DataLoader& loader_ = setup_.loader;
  bool is_resident_ = setup_.config.pipeline.mode == LoadMode::resident;
  Repeat repeat_{.seed = setup_.config.seed};
  StepStatistics statistics_{setup_, repeat_, soak_};
  DeviceCounters counters_{setup_.device};
  PbStep step_{.size = PB_STEP_SIZE, .phase = setup_.config.phase, .host = &timer_};
  int64_t epoch_steps_ = loader_.order.batches_per_epoch();
  std::optional<int64_t> total_steps_ = measure_.steps;  // none under `seconds`
  int64_t evaluation_steps_ = INT64_MAX;                 // between two evaluations
  int64_t next_index_ = 0;                               // warm-up included
  int64_t timed_steps_ = 0;                              // those still queued included
  int64_t evaluations_ = 0;
  bool evaluating_ = false;
  double fraction_ = 0;  // of the timed steps
  Traffic traffic_;      // in the timed steps
  double gather_seconds_ = 0;
};

}  // namespace

std::pair<Repeat, PbStep> time_steps(CaseSetup& setup, StepTimer& timer, Tracer* tracer,
                                     Soak* soak) {
  Measurement measurement(setup, timer, tracer, soak);
  try {
    return measurement.run();
  } catch (const pb::Error& error) {
    if (error.status() == PB_DIVERGED) {
      measurement.blame_the_data();
    }
    throw;
  }
}

Repeat time_loading(CaseSetup& setup) {
  constexpr int64_t least_batches = 3;
  const double seconds = setup.config.measure.seconds.value_or(1);
  setup.heartbeat.enter("measuring", setup.components.dataset.name);
  DataLoader& loader = setup.loader;
  loader.prepare();
  loader.begin_pass();
  loader.next();
  setup.device.synchronize();
  loader.reset_times();

  Repeat repeat{.warmup_steps = 1};
  HistogramBuilder histogram;
  const std::clock_t cpu_before = std::clock();
  const Stopwatch whole;
  for (Stopwatch batch; repeat.steps < least_batches || whole.seconds() < seconds; ++repeat.steps) {
    loader.next();
    histogram.add(batch.lap());
    setup.heartbeat.advance();
    setup.heartbeat.set_fraction(std::min(1.0, whole.seconds() / seconds));
  }
  setup.device.synchronize();
  repeat.seconds = whole.seconds();
  const auto steps = static_cast<double>(repeat.steps);
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  repeat.metrics = {{"cpu_seconds_per_batch", cpu_seconds / steps}, {"input_wait_fraction", 1}};
  repeat.samples = repeat.steps * loader.order.batch_size;
  repeat.step_histogram = histogram.histogram();
  repeat.load_seconds = loader.load_seconds(repeat.seconds / steps);
  repeat.peak_memory_bytes.host = peak_resident_bytes();
  return repeat;
}

}  // namespace plugbench
