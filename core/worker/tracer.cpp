#include "core/worker/tracer.hpp"

namespace plugbench {
namespace {

constexpr size_t step_track = 0;
constexpr size_t upload_track = 1;

constexpr size_t least_steps = 3;
constexpr size_t most_steps = 200;
constexpr std::chrono::seconds longest(10);

}  // namespace

Tracer::Tracer(const Device& device, const Case& config)
    : mode_(config.pipeline.mode), clock_(device), timeline_{config.id} {
  std::vector<std::string>& tracks = timeline_.tracks;
  tracks.emplace_back("steps");
  if (device.asynchronous() && mode_ != LoadMode::resident) {
    tracks.emplace_back("uploads");
  }
  first_loader_track_ = tracks.size();
  if (mode_ == LoadMode::direct) {
    tracks.emplace_back("loader, within the step");
  }
  for (int64_t i = 1; mode_ == LoadMode::prefetch && i <= config.pipeline.workers; ++i) {
    tracks.push_back("loader " + std::to_string(i));
  }
}

void Tracer::start() {
  clock_.start();
  started_ = Clock::now();
  step_.begin = clock_.mark();
  const std::lock_guard lock(mutex_);
  recording_ = true;
  if (mode_ == LoadMode::prefetch) {
    timeline_.queue.push_back({started_, queued_batches_});
  }
}

KernelHook& Tracer::input_ready() {
  step_.ready = clock_.mark();
  return kernels_.hook();
}

void Tracer::step_queued(int64_t index) {
  steps_.push_back({index, step_.begin, step_.ready, clock_.mark(), kernels_.runs().size()});
  step_.begin = steps_.back().end;
}

bool Tracer::full() const {
  return steps_.size() >= most_steps ||
         (steps_.size() >= least_steps && Clock::now() - started_ >= longest);
}

void Tracer::loaded(size_t thread, int64_t batch, const StageClock& stages) {
  const std::lock_guard lock(mutex_);
  if (!recording_) {
    return;
  }
  const size_t track = first_loader_track_ + thread;
  const std::vector<StageClock::Visit>& visits = stages.visits();
  timeline_.spans.push_back(
      {track, "load", "loader", visits.front().begin, stages.stopped(), {{"batch", batch}}});
  for (size_t i = 0; i < visits.size(); ++i) {
    timeline_.spans.push_back({track, stages.stages()[visits[i].stage].name, "stage",
                               visits[i].begin,
                               i + 1 < visits.size() ? visits[i + 1].begin : stages.end()});
  }
}

void Tracer::queue_holds(int64_t batches) {
  const std::lock_guard lock(mutex_);
  queued_batches_ = batches;
  if (recording_) {
    timeline_.queue.push_back({Clock::now(), batches});
  }
}

void Tracer::before_upload(int32_t queue) {
  if (recording_) {
    upload_begin_ = clock_.mark(queue);
  }
}

void Tracer::after_upload(int32_t queue, int64_t batch) {
  if (recording_) {
    uploads_.push_back({batch, upload_begin_, clock_.mark(queue)});
  }
}

Timeline Tracer::timeline(const std::vector<pb::KernelInfo>& kernels) const {
  const std::lock_guard lock(mutex_);
  Timeline timeline = timeline_;
  const auto add = [&](size_t track, const std::string& name, const std::string& category,
                       Mark begin, Mark end) -> auto& {
    timeline.spans.push_back({track, name, category, clock_.time_of(begin), clock_.time_of(end)});
    return timeline.spans.back().details;
  };
  for (const Upload& upload : uploads_) {
    add(upload_track, "upload", "upload", upload.begin, upload.end)["batch"] = upload.batch;
  }
  size_t next_run = 0;
  for (const Step& step : steps_) {
    add(step_track, "step", "step", step.begin, step.end)["index"] = step.index;
    if (mode_ != LoadMode::resident) {
      add(step_track, "wait for input", "wait", step.begin, step.ready);
    }
    for (; next_run < step.kernels_end; ++next_run) {
      const KernelTimer::Run& run = kernels_.runs()[next_run];
      // A plugin's own model need not list its kernels.
      const pb::KernelInfo kernel = run.kernel >= 0 && run.kernel < std::ssize(kernels)
                                        ? kernels[static_cast<size_t>(run.kernel)]
                                        : pb::KernelInfo{"kernel " + std::to_string(run.kernel)};
      add(step_track, kernel.layer, "layer", run.begin, run.end) = {
          {"pass", kernel.pass}, {"implementation", kernel.implementation}};
    }
  }
  return timeline;
}

}  // namespace plugbench
