// Takes a reading once a second on a thread of its own, since a sensor can take milliseconds.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "core/base/system/machine/affinity.hpp"

namespace plugbench {

template <class Reading>
class Sampler {
 public:
  // `read` must not throw.
  explicit Sampler(std::function<Reading()> read) : read_(std::move(read)) {}

  // The latest, once; and otherwise an empty one.
  Reading take() {
    if (!is_new_.load(std::memory_order_relaxed)) {
      return {};
    }
    const std::lock_guard lock(mutex_);
    is_new_ = false;
    return latest_;
  }

 private:
  void serve(const std::stop_token& stop) {
    using namespace std::chrono_literals;
    unbind_this_thread();
    std::condition_variable_any timer;
    std::unique_lock lock(mutex_);
    for (auto pause = 250ms;
         !timer.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }); pause = 1s) {
      lock.unlock();
      const Reading reading = read_();
      lock.lock();
      latest_ = reading;
      is_new_ = true;
    }
  }

  std::function<Reading()> read_;
  std::mutex mutex_;
  Reading latest_;
  std::atomic<bool> is_new_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace plugbench
