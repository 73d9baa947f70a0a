#include "core/worker/step_timer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/worker/stopwatch.hpp"

namespace plugbench {
namespace {

// A NaN that no arithmetic makes, to tell a loss that was never written from one that diverged.
constexpr uint64_t unwritten_bits = 0x7ff8'dead'0000'beef;

double* clear_loss(double& slot) {
  slot = std::bit_cast<double>(unwritten_bits);
  return &slot;
}

std::optional<double> read_loss(double slot) {
  return std::bit_cast<uint64_t>(slot) != unwritten_bits ? std::optional(slot) : std::nullopt;
}

class HostTimer final : public StepTimer {
 public:
  explicit HostTimer(bool loads) : loads_(loads) {}

  void start() override { stopwatch_.lap(); }

  double* input_ready() override {
    wait_seconds_ = loads_ ? stopwatch_.seconds() : 0;
    return clear_loss(loss_);
  }

  void step_queued() override { finished_ = {stopwatch_.lap(), wait_seconds_, read_loss(loss_)}; }

  std::optional<FinishedStep> collect_due() override { return collect_any(); }
  std::optional<FinishedStep> collect_any() override { return std::exchange(finished_, {}); }

 private:
  bool loads_;
  Stopwatch stopwatch_;
  double wait_seconds_ = 0;
  double loss_ = 0;
  std::optional<FinishedStep> finished_;
};

// Steps are numbered from 1, so that the event before the first has a place in the ring too.
class EventTimer final : public StepTimer {
 public:
  EventTimer(const Device& device, bool loads, bool in_step)
      : device_(device),
        loads_(loads),
        in_step_(in_step),
        losses_(device.allocate(PB_MEMORY_PINNED, ring_length * sizeof(double))) {
    for (size_t slot = 0; slot < ring_length; ++slot) {
      ready_[slot] = device.create_event();
      ended_[slot] = device.create_event();
    }
  }

  void start() override { device_.record(PB_QUEUE_COMPUTE, ended_[queued_ % ring_length]); }

  double* input_ready() override {
    const size_t slot = (queued_ + 1) % ring_length;
    if (loads_) {
      device_.record(PB_QUEUE_COMPUTE, ready_[slot]);
    }
    return clear_loss(loss(slot));
  }

  void step_queued() override { device_.record(PB_QUEUE_COMPUTE, ended_[++queued_ % ring_length]); }

  std::optional<FinishedStep> collect_due() override {
    return queued_ - collected_ > lag_ ? collect_any() : std::nullopt;
  }

  std::optional<FinishedStep> collect_any() override {
    if (collected_ == queued_) {
      return std::nullopt;
    }
    const Handle& began = ended_[collected_ % ring_length];
    const size_t slot = ++collected_ % ring_length;
    device_.host_wait(ended_[slot]);
    const FinishedStep step{device_.seconds_between(began, ended_[slot]),
                            loads_ ? device_.seconds_between(began, ready_[slot]) : 0,
                            read_loss(loss(slot))};
    const double steps = queued_seconds / std::max(step.seconds, 1e-9);
    lag_ = in_step_ ? lag_in_step : static_cast<size_t>(std::clamp<double>(steps, 1, longest_lag));
    return step;
  }

 private:
  static constexpr size_t ring_length = 64;
  // The ring also holds the step being queued and the event before the oldest.
  static constexpr size_t longest_lag = ring_length - 2;
  static constexpr size_t lag_in_step = 2;
  // This much queued work rides out a hiccup of the host. Much more would overshoot a time limit.
  static constexpr double queued_seconds = 0.005;

  [[nodiscard]] double& loss(size_t slot) const {
    return static_cast<double*>(losses_.get())[slot];
  }

  const Device& device_;
  bool loads_;
  bool in_step_;
  std::array<Handle, ring_length> ready_;
  std::array<Handle, ring_length> ended_;
  Handle losses_;
  size_t queued_ = 0;
  size_t collected_ = 0;
  size_t lag_ = 1;
};

}  // namespace

std::unique_ptr<StepTimer> make_step_timer(const Device& device, bool loads, bool in_step) {
  if (device.asynchronous()) {
    return std::make_unique<EventTimer>(device, loads, in_step);
  }
  return std::make_unique<HostTimer>(loads);
}

}  // namespace plugbench
