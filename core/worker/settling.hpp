// Decides from the step times when a warm-up of no given length has gone on long enough.
#pragma once

#include <array>
#include <cstdint>

namespace plugbench {

class Settling {
 public:
  // Times do not count as settled within `least_steps`, such as those that a queue can serve.
  explicit Settling(int64_t least_steps) : least_steps_(least_steps) {}

  void add(double step_seconds);
  // Never before two steps. Once true, it stays true.
  [[nodiscard]] bool done() const { return done_; }

 private:
  int64_t least_steps_;
  int64_t steps_ = 0;
  double seconds_ = 0;  // after the first step
  int64_t window_steps_ = 0;
  double window_seconds_ = 0;
  std::array<double, 3> window_means_{};
  bool done_ = false;
};

}  // namespace plugbench
