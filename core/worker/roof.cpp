#include "core/worker/roof.hpp"

#include <cmath>

#include "core/worker/stopwatch.hpp"

namespace plugbench {
namespace {

// Measuring takes about half a second, which would be most of a shorter repeat.
constexpr double shortest_repeat_seconds = 0.25;

Roof measure(const Device& device, int32_t precision) {
  Roof roof;
  call_as(device.name(), device.table().measure_roof, device.handle(), precision,
          &roof.flops_per_second, &roof.bytes_per_second);
  for (const double rate : {roof.flops_per_second, roof.bytes_per_second}) {
    if (!std::isfinite(rate) || rate <= 0) {
      throw pb::Error(device.name() + ": its roofline is not a positive number");
    }
  }
  return roof;
}

}  // namespace

void add_roof(const Job& job, const Device& device, Heartbeat& heartbeat, Repeat& repeat) {
  if (job.roof) {
    repeat.roof = job.roof;
  } else if (device.table().measure_roof == nullptr) {
    repeat.unmeasured["roof"] = device.name() + " cannot measure it";
  } else if (job.task != Task::profile &&
             (!job.measures_roof || repeat.seconds < shortest_repeat_seconds)) {
    repeat.unmeasured["roof"] = "so short a run leaves it out; `plugbench profile` measures it";
  } else {
    heartbeat.enter("measuring the roofline", device.name());
    const Stopwatch stopwatch;
    try {
      repeat.roof = measure(device, job.config.precision);
    } catch (const pb::Error& error) {
      repeat.unmeasured["roof"] = error.what();
    }
    repeat.setup_seconds["roof"] = stopwatch.seconds();
  }
}

}  // namespace plugbench
