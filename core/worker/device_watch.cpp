#include "core/worker/device_watch.hpp"

#include <algorithm>
#include <utility>

#include "core/worker/findings.hpp"

namespace plugbench {
namespace {

// A GPU's energy counter moves about ten times a second.
constexpr double shortest_metered_seconds = 0.5;

}  // namespace

DeviceWatch::DeviceWatch(const Device& device, Rapl rapl)
    : device_(device), rapl_(std::move(rapl)) {}

void DeviceWatch::read(bool starting) {
  Findings found;
  std::string otherwise = device_.name() + " does not report it";
  try {
    if (device_.table().read_counters != nullptr) {
      call_as(device_.name(), device_.table().read_counters, device_.handle(), found.sink());
    }
  } catch (const pb::Error& error) {
    otherwise = error.what();
  }
  for (Counter* counter : {&joules_, &throttled_, &others_}) {
    const auto value = found.metrics().find(counter->name);
    if (value == found.metrics().end()) {
      const auto reason = found.properties().find(counter->name);
      counter->problem = reason != found.properties().end() ? reason->second : otherwise;
      continue;
    }
    counter->most = std::max(counter->most, value->second);
    if (starting) {
      counter->at_start = value->second;
    } else {
      counter->gained += value->second - counter->at_start;
    }
  }
}

void DeviceWatch::start() {
  read(true);
  rapl_.take_joules();
  next_reading_seconds_ = Rapl::reading_seconds;
}

void DeviceWatch::stop() {
  rapl_joules_ += rapl_.take_joules();
  read(false);
}

void DeviceWatch::add_energy(Repeat& repeat) const {
  const bool by_rapl = !device_.asynchronous() && !joules_.problem.empty();
  const double joules = by_rapl ? rapl_joules_ : joules_.gained;
  std::string problem = by_rapl ? rapl_.problem() : joules_.problem;
  if (problem.empty() && repeat.seconds < shortest_metered_seconds) {
    problem = "the timed steps lasted under half a second, too short for the energy counter";
  } else if (problem.empty() && joules <= 0) {
    problem = "the energy counter did not advance";
  }
  if (problem.empty()) {
    repeat.metrics["joules_per_sample"] = joules / static_cast<double>(repeat.samples);
  } else {
    repeat.unmeasured["joules_per_sample"] = problem;
  }
}

void DeviceWatch::add_to(Repeat& repeat) const {
  add_energy(repeat);
  const auto known = [&](const char* name, const Counter& counter, double value) {
    // For the host's processor, the supervisor has the system's own figures.
    if (!counter.problem.empty() && device_.asynchronous()) {
      repeat.unmeasured[name] = counter.problem;
    }
    return counter.problem.empty() ? std::optional(value) : std::nullopt;
  };
  repeat.device_throttled_seconds =
      known("device_throttled_seconds", throttled_, throttled_.gained);
  repeat.other_device_processes = known("other_device_processes", others_, others_.most);
}

}  // namespace plugbench
