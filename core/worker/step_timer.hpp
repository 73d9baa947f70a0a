// Times consecutive steps and collects their losses. Each step lasts from the end of the one before
// it, so the times add up to the whole. Nothing here allocates once the timer is made.
#pragma once

#include <memory>
#include <optional>

#include "core/loader/device.hpp"

namespace plugbench {

struct FinishedStep {
  double seconds = 0;
  double input_wait_seconds = 0;  // the part before its batch was on the device
  std::optional<double> loss;     // none when the model wrote none
};

class StepTimer {
 public:
  virtual ~StepTimer() = default;

  // The next step's time starts now. No step may be left to collect.
  virtual void start() = 0;
  // Call these around each step. The first returns where the model must put the loss.
  virtual double* input_ready() = 0;
  virtual void step_queued() = 0;
  // Call either until it returns nothing, after each step. Both give the oldest step, waiting for
  // it, but the first leaves enough steps queued to keep the device busy.
  virtual std::optional<FinishedStep> collect_due() = 0;
  virtual std::optional<FinishedStep> collect_any() = 0;
};

// `loads` is false for a resident batch, for which no step waits. With `in_step`, when a step is
// due does not depend on timing, so that replicas collect the same steps at the same points.
std::unique_ptr<StepTimer> make_step_timer(const Device& device, bool loads, bool in_step);

}  // namespace plugbench
