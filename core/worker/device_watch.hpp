// What a device's counters say of the timed steps: energy, throttling and other processes.
#pragma once

#include "core/loader/device.hpp"
#include "core/worker/job.hpp"
#include "core/worker/rapl.hpp"

namespace plugbench {

// Asks the back end. The energy of a device that is the host's own processor comes from RAPL.
class DeviceWatch {
 public:
  explicit DeviceWatch(const Device& device, Rapl rapl = Rapl());

  // Call these around each stretch of timed steps, while the device is idle.
  void start();
  void stop();
  // Call it after each step, with the seconds since `start`. It nearly always does nothing.
  void tick(double seconds) {
    if (seconds >= next_reading_seconds_) {
      next_reading_seconds_ = seconds + Rapl::reading_seconds;
      rapl_joules_ += rapl_.take_joules();
    }
  }
  // The repeat has its samples and seconds.
  void add_to(Repeat& repeat) const;

 private:
  struct Counter {
    const char* name;
    std::string problem;
    double at_start = 0;
    double gained = 0;
    double most = 0;
  };

  void read(bool starting);
  void add_energy(Repeat& repeat) const;

  const Device& device_;
  Counter joules_{"energy_joules"};
  Counter throttled_{"throttled_seconds"};
  Counter others_{"other_processes"};
  Rapl rapl_;
  double rapl_joules_ = 0;
  double next_reading_seconds_ = 0;
};

}  // namespace plugbench
