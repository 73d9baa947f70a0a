// Means, confidence intervals and quantiles. The mean or a quantile of nothing throws
// std::invalid_argument.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace plugbench {

struct Interval {
  double mean = 0;
  std::optional<std::array<double, 2>> ci95;  // Student's t; none for a single observation
};

// The observations must be independent: one for each process, never one for each step.
Interval mean_interval(std::span<const double> observations);

// For an estimate from all processes' data together, such as a quantile: its interval, from how far
// each process's own estimate lies from it. This is known as sectioning.
Interval interval_around(double estimate, std::span<const double> observations);

// Interpolates linearly between the two nearest ranks, as NumPy does. `share` is in [0, 1].
double quantile(std::vector<double> sample, double share);

}  // namespace plugbench
