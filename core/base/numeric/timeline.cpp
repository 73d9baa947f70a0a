#include "core/base/numeric/timeline.hpp"

#include <algorithm>
#include <utility>

namespace plugbench {
namespace {

double samples_between(const Timeline& timeline, double from_seconds, double to_seconds) {
  double samples = 0;
  double start = 0;
  for (const TimelinePoint& point : timeline) {
    const double overlap = std::min(point.seconds, to_seconds) - std::max(start, from_seconds);
    samples += overlap > 0 ? overlap * point.samples_per_second : 0;
    start = point.seconds;
  }
  return samples;
}

}  // namespace

void TimelineBuilder::add_step(double seconds, const SensorReadings& sensors) {
  const auto mean_of = [](std::optional<double> value) { return value ? Mean{*value, 1} : Mean{}; };
  seconds_ += seconds;
  append({seconds, 1, mean_of(sensors.clock_mhz), mean_of(sensors.temperature_celsius),
          mean_of(sensors.power_watts)});
  if (stretches_.size() > most_points) {
    least_stretch_seconds_ = 2 * seconds_ / most_points;
    for (const Stretch& stretch : std::exchange(stretches_, {})) {
      append(stretch);
    }
  }
}

// A step that is too short for the clock joins its neighbour, so that every rate is finite.
void TimelineBuilder::append(const Stretch& stretch) {
  if (stretches_.empty() ||
      (stretches_.back().seconds > least_stretch_seconds_ && stretch.seconds > 0)) {
    stretches_.push_back(stretch);
    return;
  }
  Stretch& last = stretches_.back();
  last.seconds += stretch.seconds;
  last.steps += stretch.steps;
  for (const auto mean : {&Stretch::clock, &Stretch::temperature, &Stretch::power}) {
    (last.*mean).sum += (stretch.*mean).sum;
    (last.*mean).count += (stretch.*mean).count;
  }
}

Timeline TimelineBuilder::timeline(int64_t samples_per_step) const {
  const auto value_of = [](Mean mean) {
    return mean.count > 0 ? std::optional(mean.sum / mean.count) : std::nullopt;
  };
  Timeline points;
  double seconds = 0;
  for (const Stretch& each : stretches_) {
    if (each.seconds > 0) {
      points.push_back({seconds += each.seconds,
                        each.steps * static_cast<double>(samples_per_step) / each.seconds,
                        {value_of(each.clock), value_of(each.temperature), value_of(each.power)}});
    }
  }
  return points;
}

std::optional<double> slowdown_of(const Timeline& timeline) {
  if (timeline.size() < 2) {
    return std::nullopt;
  }
  const double end = timeline.back().seconds;
  return samples_between(timeline, 0, end / 4) / samples_between(timeline, end * 3 / 4, end) - 1;
}

}  // namespace plugbench
