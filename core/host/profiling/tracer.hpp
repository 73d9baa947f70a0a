// Records a timeline of what the loader and the device do during some steps, with no wait that
// would change how they overlap.
#pragma once

#include "core/base/formats/chrome_trace.hpp"
#include "core/host/data_loader/data_loader.hpp"
#include "core/host/profiling/step_recorder.hpp"

namespace plugbench {

class Tracer final : public LoaderObserver {
 public:
  Tracer(const Device& device, const Case& config)
      : mode_(config.pipeline.mode),
        recorder_(device, most_traced_tokens),
        timeline_{config.id, {"steps"}} {
    if (device.asynchronous() && mode_ != LoadMode::resident) {
      timeline_.tracks.emplace_back("uploads");
    }
    first_loader_track_ = timeline_.tracks.size();
    if (mode_ == LoadMode::direct) {
      timeline_.tracks.emplace_back("loader, within the step");
    }
    for (int64_t i = 1; mode_ == LoadMode::prefetch && i <= config.pipeline.workers; ++i) {
      timeline_.tracks.push_back("loader " + std::to_string(i));
    }
  }

  // Nothing is recorded before this. Call it once, while the device is idle.
  void start() {
    recorder_.start();
    started_ = Clock::now();
    const std::lock_guard lock(mutex_);
    recording_ = true;
    if (mode_ == LoadMode::prefetch) {
      timeline_.queue.push_back({started_, queued_batches_});
    }
  }

  // Queues a step whose input is ready.
  void run(const Model& model, const PbStep& step) {
    inputs_ready_.push_back(recorder_.mark());
    recorder_.run(model, step, true);
  }

  // Whether it holds as much as is worth waiting for and looking at.
  [[nodiscard]] bool full() const {
    constexpr size_t least_steps = 3;
    constexpr size_t most_traced_steps = 200;
    constexpr std::chrono::seconds longest(10);
    constexpr size_t most_kernels = 200'000;
    const size_t steps = recorder_.steps.size();
    return steps >= most_traced_steps ||
           (steps >= least_steps &&
            (Clock::now() - started_ >= longest ||
             steps * recorder_.steps.back().kernels.size() >= most_kernels));
  }

  // The loader has stopped, and the device is idle.
  [[nodiscard]] TraceTimeline timeline(const std::vector<pb::KernelInfo>& kernels) const {
    constexpr size_t step_track = 0;
    constexpr size_t upload_track = 1;
    TraceTimeline timeline = timeline_;
    const auto add = [&](size_t track, const std::string& name, const char* category,
                         const Span& span) -> auto& {
      timeline.spans.push_back(
          {track, name, category, recorder_.time_of(span.begin), recorder_.time_of(span.end)});
      return timeline.spans.back().details;
    };
    for (const Span& upload : uploads_) {
      add(upload_track, "upload", "upload", upload)["batch"] = upload.index;
    }
    for (size_t i = 0; i < recorder_.steps.size(); ++i) {
      const StepRecorder::Step& step = recorder_.steps[i];
      add(step_track, "step", "step", step)["index"] = step.index;
      if (mode_ != LoadMode::resident) {
        add(step_track, "wait for input", "wait", {0, step.begin, inputs_ready_[i]});
      }
      for (const Span& run : step.kernels) {
        // A plugin's own model need not list its kernels.
        const pb::KernelInfo kernel = run.index >= 0 && run.index < std::ssize(kernels)
                                          ? kernels[static_cast<size_t>(run.index)]
                                          : pb::KernelInfo{"kernel " + std::to_string(run.index)};
        add(step_track, kernel.layer, "layer", run) = {{"pass", kernel.pass},
                                                       {"implementation", kernel.implementation}};
      }
    }
    return timeline;
  }

 private:
  using Clock = StepRecorder::Clock;
  using Span = StepRecorder::Span;

  static constexpr int64_t most_traced_tokens = 16;  // in a step of generation

  void loaded(size_t thread, int64_t batch, const StageClock& clock) override {
    const std::lock_guard lock(mutex_);
    if (!recording_) {
      return;
    }
    const size_t track = first_loader_track_ + thread;
    const std::vector<StageClock::Visit>& visits = clock.visits();
    timeline_.spans.push_back(
        {track, "load", "loader", visits.front().begin, clock.stopped(), {{"batch", batch}}});
    for (size_t i = 0; i < visits.size(); ++i) {
      const Clock::time_point end = i + 1 < visits.size() ? visits[i + 1].begin : clock.end();
      timeline_.spans.push_back(
          {track, clock.stages()[visits[i].stage].name, "stage", visits[i].begin, end});
    }
  }

  void queue_holds(int64_t batches) override {
    const std::lock_guard lock(mutex_);
    queued_batches_ = batches;
    if (recording_) {
      timeline_.queue.push_back({Clock::now(), batches});
    }
  }

  void before_upload(int32_t queue) override {
    upload_begin_ = recording_ ? recorder_.mark(queue) : 0;
  }

  void after_upload(int32_t queue, int64_t batch) override {
    if (recording_) {
      uploads_.push_back({batch, upload_begin_, recorder_.mark(queue)});
    }
  }

  LoadMode mode_;
  size_t first_loader_track_ = 0;
  StepRecorder recorder_;
  Clock::time_point started_;
  std::vector<StepRecorder::Mark> inputs_ready_;  // for each step
  StepRecorder::Mark upload_begin_ = 0;
  std::vector<Span> uploads_;
  // The loader's threads use what follows. Only the thread of the steps writes `recording_`.
  std::mutex mutex_;
  bool recording_ = false;
  int64_t queued_batches_ = 0;
  TraceTimeline timeline_;
};

}  // namespace plugbench
