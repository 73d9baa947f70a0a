#include "core/worker/loading.hpp"

#include <algorithm>
#include <ctime>

#include "core/stats/histogram.hpp"
#include "core/worker/process.hpp"
#include "core/worker/stopwatch.hpp"

namespace plugbench {

Repeat time_loading(Feed& feed, const Device& device, double seconds, Heartbeat& heartbeat) {
  constexpr int64_t least_batches = 3;
  feed.begin_pass();
  feed.next();
  device.synchronize();
  feed.forget_times();

  Repeat repeat{.warmup_steps = 1};
  HistogramBuilder histogram;
  const std::clock_t cpu_before = std::clock();
  const Stopwatch whole;
  Stopwatch batch;
  while (repeat.steps < least_batches || whole.seconds() < seconds) {
    feed.next();
    histogram.add(batch.lap());
    ++repeat.steps;
    heartbeat.advance();
    heartbeat.set_fraction(std::min(1.0, whole.seconds() / seconds));
  }
  device.synchronize();
  repeat.seconds = whole.seconds();
  repeat.metrics["cpu_seconds_per_batch"] = static_cast<double>(std::clock() - cpu_before) /
                                            CLOCKS_PER_SEC / static_cast<double>(repeat.steps);
  repeat.metrics["input_wait_fraction"] = 1;
  repeat.samples = repeat.steps * feed.order().batch_size;
  repeat.step_histogram = histogram.histogram();
  repeat.load_seconds = feed.load_seconds(repeat.seconds / static_cast<double>(repeat.steps));
  repeat.peak_host_bytes = peak_resident_bytes();
  return repeat;
}

}  // namespace plugbench
