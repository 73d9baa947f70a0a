// Marks moments in a device's queues without waiting for it, and later tells when they happened.
#pragma once

#include <chrono>
#include <vector>

#include "core/loader/device.hpp"

namespace plugbench {

class DeviceClock {
 public:
  using Clock = std::chrono::steady_clock;
  using Mark = size_t;

  explicit DeviceClock(const Device& device) : device_(device) {}

  // Forgets all marks. The device must be idle.
  void start();
  // The moment at which the queue has finished all that it holds now.
  Mark mark(int32_t queue = PB_QUEUE_COMPUTE);
  // On the host's clock. The device must have been synchronised since the mark.
  [[nodiscard]] Clock::time_point time_of(Mark mark) const;

 private:
  const Device& device_;
  // An asynchronous device has an event for each mark, and one time, which is the first event's.
  std::vector<Handle> events_;
  std::vector<Clock::time_point> times_;
};

}  // namespace plugbench
