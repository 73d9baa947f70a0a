// Records what the loader and the device do during some steps, with no wait that would change how
// they overlap.
#pragma once

#include <mutex>
#include <plugbench/model.hpp>

#include "core/experiment/case.hpp"
#include "core/loader/feed_observer.hpp"
#include "core/worker/chrome_trace.hpp"
#include "core/worker/kernel_timer.hpp"

namespace plugbench {

class Tracer final : public FeedObserver {
 public:
  Tracer(const Device& device, const Case& config);

  // Nothing is recorded before this. The device must be idle.
  void start();
  // Call these around each step. The first returns the hook to give it.
  KernelHook& input_ready();
  void step_queued(int64_t index);
  // Whether it holds as much as is worth waiting for and looking at.
  [[nodiscard]] bool full() const;
  // The feed has stopped, and the device is idle.
  [[nodiscard]] Timeline timeline(const std::vector<pb::KernelInfo>& kernels) const;

  void loaded(size_t thread, int64_t batch, const StageClock& stages) override;
  void queue_holds(int64_t batches) override;
  void before_upload(int32_t queue) override;
  void after_upload(int32_t queue, int64_t batch) override;

 private:
  using Clock = DeviceClock::Clock;
  using Mark = DeviceClock::Mark;

  struct Step {
    int64_t index;
    Mark begin;
    Mark ready;
    Mark end;
    size_t kernels_end;  // in the kernel timer's runs
  };
  struct Upload {
    int64_t batch;
    Mark begin;
    Mark end;
  };

  LoadMode mode_;
  size_t first_loader_track_ = 0;
  DeviceClock clock_;
  KernelTimer kernels_{clock_};
  Clock::time_point started_;
  Step step_{};
  Mark upload_begin_ = 0;
  std::vector<Step> steps_;
  std::vector<Upload> uploads_;

  // The loader's threads use what follows. Only the thread of the steps writes `recording_`.
  mutable std::mutex mutex_;
  bool recording_ = false;
  int64_t queued_batches_ = 0;
  Timeline timeline_;
};

}  // namespace plugbench
