// What a device's counters say of the timed steps: energy, throttling and other processes, and
// its sensors' readings. They come from its back end, or from Linux for the host's own processor.
#pragma once

#include "core/base/system/machine/sensors.hpp"
#include "core/base/system/threads/sampler.hpp"
#include "core/host/components/report_collector.hpp"
#include "core/host/data_loader/device.hpp"

namespace plugbench {

class DeviceCounters {
 public:
  explicit DeviceCounters(const Device& device, Rapl rapl = Rapl())
      : device_(device), rapl_(std::move(rapl)) {}

  // Call these around each stretch of timed steps, while the device is idle.
  void start() {
    read(true);
    rapl_.take_joules();
    next_reading_seconds_ = Rapl::reading_seconds;
    if (!device_.asynchronous() && cpu_sensors_.any()) {
      cpu_sensors_.read();  // power counts from here
      sampler_.emplace([this] { return cpu_sensors_.read(); });
    } else if (device_.asynchronous() && device_.table().read_sensors != nullptr) {
      sampler_.emplace([this] { return read_sensors(); });
    }
  }
  void stop() {
    sampler_.reset();
    rapl_joules_ += rapl_.take_joules();
    read(false);
  }
  // Call it after each step, with the seconds since `start`. It nearly always does nothing.
  void tick(double seconds) {
    if (seconds >= next_reading_seconds_) {
      next_reading_seconds_ = seconds + Rapl::reading_seconds;
      rapl_joules_ += rapl_.take_joules();
    }
  }

  SensorReadings take_readings() { return sampler_ ? sampler_->take() : SensorReadings(); }

  // The repeat has its samples and seconds.
  void add_to(Repeat& repeat) const {
    constexpr double shortest_seconds = 0.5;  // a GPU's energy counter moves ten times a second
    const bool by_rapl = !device_.asynchronous() && !joules_.problem.empty();
    const double joules = by_rapl ? rapl_joules_ : joules_.gained;
    if (const auto& problem = by_rapl ? rapl_.problem() : joules_.problem; !problem.empty()) {
      repeat.unmeasured["joules_per_sample"] = problem;
    } else if (repeat.seconds < shortest_seconds) {
      repeat.unmeasured["joules_per_sample"] =
          "the timed steps lasted under half a second, too short for the energy counter";
    } else if (joules <= 0) {
      repeat.unmeasured["joules_per_sample"] = "the energy counter did not advance";
    } else {
      repeat.metrics["joules_per_sample"] = joules / static_cast<double>(repeat.samples);
    }
    const auto known = [&](const char* name, const Counter& counter, double value) {
      // For the host's processor, the supervisor has the system's own figures.
      if (!counter.problem.empty() && device_.asynchronous()) {
        repeat.unmeasured[name] = counter.problem;
      }
      return counter.problem.empty() ? std::optional(value) : std::nullopt;
    };
    Disturbance& found = repeat.disturbance;
    found.device_throttled_seconds =
        known("device_throttled_seconds", throttled_, throttled_.gained);
    found.other_device_processes = known("other_device_processes", others_, others_.most);
  }

 private:
  struct Counter {
    const char* name;
    std::string problem;
    double last = 0;
    double gained = 0;
    double most = 0;
  };

  [[nodiscard]] SensorReadings read_sensors() const {
    ReportCollector report;
    const PbError ignored{nullptr, [](void* /*self*/, const char* /*message*/) {}};
    device_.table().read_sensors(device_.handle(), report.sink(), &ignored);
    return {number_at(report.metrics, "clock_mhz"),
            number_at(report.metrics, "temperature_celsius"),
            number_at(report.metrics, "power_watts")};
  }

  void read(bool starting) {
    ReportCollector report;
    std::string problem = device_.name() + " does not report it";
    try {
      if (device_.table().read_counters != nullptr) {
        device_.call(device_.table().read_counters, report.sink());
      }
    } catch (const pb::Error& error) {
      problem = error.what();
    }
    for (Counter* counter : {&joules_, &throttled_, &others_}) {
      if (const auto value = report.metrics.find(counter->name); value != report.metrics.end()) {
        counter->most = std::max(counter->most, value->second);
        counter->gained += starting ? 0 : value->second - counter->last;
        counter->last = value->second;
      } else {  // a property of the same name gives the reason, if there is one
        counter->problem = report.properties.try_emplace(counter->name, problem).first->second;
      }
    }
  }

  const Device& device_;
  Counter joules_{"energy_joules"};
  Counter throttled_{"throttled_seconds"};
  Counter others_{"other_processes"};
  Rapl rapl_;
  double rapl_joules_ = 0;
  double next_reading_seconds_ = 0;
  CpuSensors cpu_sensors_;
  std::optional<Sampler<SensorReadings>> sampler_;
};

}  // namespace plugbench
