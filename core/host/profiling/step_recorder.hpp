// Marks when steps and their kernels begin and end, without waiting for the device, and later tells
// when that was. A step with its hook runs a kernel at a time, so its time is never published.
#pragma once

#include <cmath>

#include "core/host/components/model.hpp"

namespace plugbench {

class StepRecorder {
 public:
  using Clock = std::chrono::steady_clock;
  using Mark = size_t;

  struct Span {
    int64_t index;  // a kernel's is that in the model's info, as the model gave it
    Mark begin;
    Mark end;
  };
  struct Runs {
    int64_t all = 0;
    int64_t marked = 0;
  };
  struct Step : Span {
    std::vector<Span> kernels;        // the runs that were marked
    std::map<int64_t, Runs> runs;     // by kernel
    std::optional<Mark> first_token;  // in generation, unless the kernels are marked
  };

  // Decoding runs each kernel once for each token, and marks for all of them could fill the memory.
  // So only those of `most_tokens` are made, evenly spread from the first to the last.
  StepRecorder(const Device& device, int64_t most_tokens)
      : device_(device), most_tokens_(most_tokens) {}

  // Forgets all steps and marks. The device must be idle.
  void start() {
    steps.clear();
    events_.clear();
    if (device_.asynchronous()) {
      const Mark origin = mark();
      device_.host_wait(events_[origin]);
    }
    times_ = {Clock::now()};
    next_ = {{.begin = mark()}};
  }

  // Queues a step, which lasts from the end of the one before it.
  void run(const Model& model, PbStep step, bool marks_kernels) {
    const PbHook hook{PB_HOOK_SIZE, this, on_kernel<false>, on_kernel<true>};
    const int64_t decoded = step.phase == PB_PHASE_GENERATE ? model.info().new_tokens - 1 : 0;
    spacing_ =
        std::max(1.0, static_cast<double>(decoded - 1) / static_cast<double>(most_tokens_ - 1));
    step.hook = marks_kernels ? &hook : nullptr;
    if (!marks_kernels && step.phase == PB_PHASE_GENERATE) {
      step.host = this;
      step.first_token = on_first_token;
    }
    model.step(step);
    if (failure_) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
    next_.index = step.index;
    next_.end = mark();
    steps.push_back(std::exchange(next_, {{.begin = next_.end}}));
  }

  // The moment at which the queue has finished all that it holds now.
  Mark mark(int32_t queue = PB_QUEUE_COMPUTE) {
    if (!device_.asynchronous()) {
      times_.push_back(Clock::now());
      return times_.size() - 1;
    }
    device_.record(queue, events_.emplace_back(device_.create_event()));
    return events_.size() - 1;
  }

  // On the host's clock. The device must have been synchronised since the mark.
  [[nodiscard]] Clock::time_point time_of(Mark mark) const {
    if (!device_.asynchronous()) {
      return times_.at(mark);
    }
    const double seconds = device_.seconds_between(events_[0], events_.at(mark));
    return times_[0] + std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
  }

  std::vector<Step> steps;

 private:
  // No exception may cross the model, so one waits in `failure_` for the end of the step.
  static void guard(void* self, const auto& work) noexcept {
    StepRecorder& recorder = *static_cast<StepRecorder*>(self);
    try {
      work(recorder);
    } catch (...) {
      recorder.failure_ = recorder.failure_ ? recorder.failure_ : std::current_exception();
    }
  }
  static void on_first_token(void* self) noexcept {
    guard(self, [](StepRecorder& recorder) { recorder.next_.first_token = recorder.mark(); });
  }
  template <bool Ends>
  static void on_kernel(void* self, int64_t kernel) noexcept {
    guard(self, [kernel](StepRecorder& recorder) { recorder.mark_kernel(kernel, Ends); });
  }

  void mark_kernel(int64_t kernel, bool ends) {
    Runs& runs = next_.runs[kernel];
    const bool is_due = runs.all >= std::llround(static_cast<double>(runs.marked) * spacing_);
    runs.all += ends ? 1 : 0;
    if (!is_due) {
      return;
    }
    const Mark begin = std::exchange(last_kernel_mark_, mark());
    if (ends) {
      ++runs.marked;
      next_.kernels.push_back({kernel, begin, last_kernel_mark_});
    }
  }

  const Device& device_;
  int64_t most_tokens_;
  double spacing_ = 1;  // between the runs of a kernel that are marked
  // An asynchronous device has an event for each mark, and one time, which is the first event's.
  std::vector<Handle> events_;
  std::vector<Clock::time_point> times_;
  Step next_{};
  Mark last_kernel_mark_ = 0;
  std::exception_ptr failure_;
};

}  // namespace plugbench
