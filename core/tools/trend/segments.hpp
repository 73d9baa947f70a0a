// Splits a noisy series into stretches that are flat or straight, by binary segmentation.
#pragma once

#include <span>
#include <vector>

namespace plugbench::trend {

// The least-squares level or line through the points from `first` to `last`.
struct Segment {
  size_t first = 0;
  size_t last = 0;
  double count = 0;
  double centre = 0;  // of the points' positions
  double spread = 0;  // their squared distances from it, or 0 for a flat segment
  double mean = 0;
  double slope = 0;

  [[nodiscard]] bool is_flat() const { return spread == 0; }
  [[nodiscard]] double at(size_t position) const { return mean + slope * offset(position); }
  // The variance of that value, as a multiple of one point's.
  [[nodiscard]] double leverage(size_t position) const {
    return 1 / count + (is_flat() ? 0 : offset(position) * offset(position) / spread);
  }
  [[nodiscard]] double offset(size_t position) const {
    return static_cast<double>(position) - centre;
  }
};

struct Segmentation {
  std::vector<Segment> segments;
  std::vector<size_t> outliers;  // lone points far from their neighbours, which no segment counts
  // Of one point, and raised where neighbours wander together, so that it holds for their means.
  double variance = 0;
  double degrees_of_freedom = 0;
};

// There are at least two values. No point is taken to be more exact than `least_deviation`.
Segmentation segment(std::span<const double> values, double least_deviation);

}  // namespace plugbench::trend
