#include "core/worker/device_clock.hpp"

namespace plugbench {

void DeviceClock::start() {
  events_.clear();
  if (device_.asynchronous()) {
    const Mark origin = mark();
    device_.host_wait(events_[origin]);
  }
  times_ = {Clock::now()};
}

DeviceClock::Mark DeviceClock::mark(int32_t queue) {
  if (!device_.asynchronous()) {
    times_.push_back(Clock::now());
    return times_.size() - 1;
  }
  device_.record(queue, events_.emplace_back(device_.create_event()));
  return events_.size() - 1;
}

DeviceClock::Clock::time_point DeviceClock::time_of(Mark mark) const {
  if (!device_.asynchronous()) {
    return times_.at(mark);
  }
  const std::chrono::duration<double> since(device_.seconds_between(events_[0], events_.at(mark)));
  return times_[0] + std::chrono::round<Clock::duration>(since);
}

}  // namespace plugbench
