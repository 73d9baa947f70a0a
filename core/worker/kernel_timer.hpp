// Marks the start and the end of each kernel in the steps that are given its hook.
#pragma once

#include "core/worker/device_clock.hpp"
#include "core/worker/kernel_hook.hpp"

namespace plugbench {

class KernelTimer {
 public:
  struct Run {
    int64_t kernel;
    DeviceClock::Mark begin;
    DeviceClock::Mark end;
  };

  explicit KernelTimer(DeviceClock& clock)
      : hook_([this, &clock](int64_t /*kernel*/) { begin_ = clock.mark(); },
              [this, &clock](int64_t kernel) { runs_.push_back({kernel, begin_, clock.mark()}); }) {
  }

  [[nodiscard]] KernelHook& hook() { return hook_; }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }

 private:
  KernelHook hook_;
  DeviceClock::Mark begin_ = 0;
  std::vector<Run> runs_;
};

}  // namespace plugbench
