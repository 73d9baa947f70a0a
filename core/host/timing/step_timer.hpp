// Times consecutive steps and collects their losses: by the host's clock, or by events on a device
// that runs behind the host. Each step lasts from the end of the one before it, so the times add up
// to the whole. Nothing here allocates once the timer is made.
#pragma once

#include <bit>

#include "core/base/system/time/stopwatch.hpp"
#include "core/host/data_loader/device.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {

struct FinishedStep {
  double seconds = 0;
  double input_wait_seconds = 0;  // the part before its batch was on the device
  double prefill_seconds = 0;     // in generation: from then to the first token
  double decode_seconds = 0;      // and from that to the end
  std::optional<double> loss;     // none when the model wrote none
};

class StepTimer {
 public:
  static constexpr size_t ring_length = 64;  // more than the steps that are ever under way

  StepTimer(const Device& device, const Case& config)
      : device_(device),
        loads_(config.pipeline.mode != LoadMode::resident),
        generates_(config.phase == PB_PHASE_GENERATE),
        has_replicas_(config.replicas > 1) {
    if (!device.asynchronous()) {
      losses_ = std::make_shared<double[]>(ring_length);
      return;
    }
    losses_ = device.allocate(PB_MEMORY_PINNED, ring_length * sizeof(double));
    for (size_t slot = 0; slot < ring_length; ++slot) {
      ready_[slot] = device.create_event();
      first_token_[slot] = generates_ ? device.create_event() : nullptr;
      ended_[slot] = device.create_event();
    }
    lag_ = 1;
  }

  // The next step's time starts now. No step may be left to collect.
  void start() {
    if (device_.asynchronous()) {
      device_.record(PB_QUEUE_COMPUTE, ended_[queued_ % ring_length]);
    } else {
      on_host_.ended = stopwatch_.lap();
    }
  }

  // Call these around each step. The first returns where the model must put the loss.
  double* input_ready() {
    const size_t slot = (queued_ + 1) % ring_length;
    if (loads_ || generates_) {
      mark(ready_[slot], on_host_.ready);
    }
    loss(slot) = std::bit_cast<double>(unwritten_bits);
    return &loss(slot);
  }
  void step_queued(const std::string& model) {
    ++queued_;
    start();
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    if (const int64_t calls = std::exchange(first_token_calls_, 0); generates_ && calls != 1) {
      throw pb::Error(
          model + ": a step of generation must call its `first_token` once, and it was called " +
          std::to_string(calls) + " times");
    }
  }
  // PbStep's callback. No exception may cross the model, so one waits for the end of the step.
  static void on_first_token(void* self) noexcept {
    StepTimer& timer = *static_cast<StepTimer*>(self);
    try {
      ++timer.first_token_calls_;
      timer.mark(timer.first_token_[(timer.queued_ + 1) % ring_length], timer.on_host_.first_token);
    } catch (...) {
      timer.failure_ = std::current_exception();
    }
  }

  // Waits for the oldest step. Call it after each step until it returns nothing. Without `all`, it
  // leaves enough steps queued to keep the device busy.
  std::optional<FinishedStep> collect(bool all) {
    if (queued_ - collected_ <= (all ? 0 : lag_)) {
      return std::nullopt;
    }
    const Handle& began = ended_[collected_ % ring_length];
    const size_t slot = ++collected_ % ring_length;
    Moments at = on_host_;
    if (device_.asynchronous()) {
      device_.host_wait(ended_[slot]);
      at = {loads_ || generates_ ? device_.seconds_between(began, ready_[slot]) : 0,
            generates_ ? device_.seconds_between(began, first_token_[slot]) : 0,
            device_.seconds_between(began, ended_[slot])};
      const double steps = queued_seconds / std::max(at.ended, 1e-9);
      // Replicas must collect the same steps at the same points, whatever their timing.
      lag_ = has_replicas_ ? 2 : static_cast<size_t>(std::clamp<double>(steps, 1, longest_lag));
    }
    FinishedStep step{at.ended, loads_ ? at.ready : 0, at.first_token - at.ready,
                      at.ended - at.first_token};
    if (std::bit_cast<uint64_t>(loss(slot)) != unwritten_bits) {
      step.loss = loss(slot);
    }
    return step;
  }

 private:
  // A NaN that no arithmetic makes, to tell a loss that was never written from one that diverged.
  static constexpr uint64_t unwritten_bits = 0x7ff8'dead'0000'beef;
  // The ring also holds the step being queued and the event before the oldest.
  static constexpr size_t longest_lag = ring_length - 2;
  // This much queued work rides out a pause of the host. Much more would overshoot a time limit.
  static constexpr double queued_seconds = 0.005;

  // In seconds since the step began.
  struct Moments {
    double ready = 0;
    double first_token = 0;
    double ended = 0;
  };

  void mark(const Handle& event, double& on_host) {
    if (device_.asynchronous()) {
      device_.record(PB_QUEUE_COMPUTE, event);
    } else {
      on_host = stopwatch_.seconds();
    }
  }
  double& loss(size_t slot) { return static_cast<double*>(losses_.get())[slot]; }

  const Device& device_;
  bool loads_;  // no step waits for a resident batch
  bool generates_;
  bool has_replicas_;
  Stopwatch stopwatch_;
  Moments on_host_;
  // Steps are numbered from 1, so that the event before the first has a place in the ring too.
  std::array<Handle, ring_length> ready_, first_token_, ended_;
  Handle losses_;
  size_t queued_ = 0;
  size_t collected_ = 0;
  size_t lag_ = 0;
  int64_t first_token_calls_ = 0;  // in the step being queued
  std::exception_ptr failure_;
};

}  // namespace plugbench
