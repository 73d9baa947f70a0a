// The course of a run of any length, in a bounded number of points.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace plugbench {

// What cannot be read is absent.
struct SensorReadings {
  std::optional<double> clock_mhz;
  std::optional<double> temperature_celsius;
  std::optional<double> power_watts;
};

// The means over a stretch of whole steps, which starts where the one before it ends.
struct TimelinePoint {
  double seconds = 0;  // at its end
  double samples_per_second = 0;
  SensorReadings sensors;
};

using Timeline = std::vector<TimelinePoint>;

class TimelineBuilder {
 public:
  static constexpr size_t most_points = 128;

  // With what the sensors have read since the step before, if anything.
  void add_step(double seconds, const SensorReadings& sensors = {});

  [[nodiscard]] Timeline timeline(int64_t samples_per_step) const;

 private:
  struct Mean {
    double sum = 0;
    double count = 0;
  };
  struct Stretch {
    double seconds = 0;
    double steps = 0;
    Mean clock, temperature, power;
  };

  void append(const Stretch& stretch);

  std::vector<Stretch> stretches_;
  double seconds_ = 0;
  double least_stretch_seconds_ = 0;
};

// How much longer a step takes in the last quarter of the time than in the first: 1 for twice as
// long. It needs two points.
std::optional<double> slowdown_of(const Timeline& timeline);

}  // namespace plugbench
