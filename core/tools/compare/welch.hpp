// Intervals for the difference between runs, each of which is a few independent observations.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace plugbench {

// One run's mean, and how well that is known.
struct Estimate {
  double mean = 0;
  double variance = 0;  // of the mean; 0 for a single observation
  int64_t count = 0;    // of observations, with those that were dropped
  int64_t dropped = 0;

  [[nodiscard]] int64_t degrees_of_freedom() const { return count - dropped - 1; }
  // What that many observations of the same spread would give.
  [[nodiscard]] Estimate with_count(int64_t other) const {
    return {mean, variance * static_cast<double>(count) / static_cast<double>(other), other,
            dropped};
  }
};

// Throws std::invalid_argument on an empty sample.
Estimate estimate_mean(std::span<const double> observations);
// Drops the least and the greatest, which may be infinite, and takes Yuen's variance for what is
// left. Throws std::invalid_argument on fewer than three.
Estimate estimate_trimmed_mean(std::vector<double> observations);

// The candidate less the mean of the baselines.
double difference(std::span<const Estimate> baselines, const Estimate& candidate);

// Half the width of the two-sided interval for that difference; none where a run has no degrees of
// freedom. For one baseline it is Welch's. Several baselines show how far runs drift apart, which
// the candidate is taken to do too: it is then the wider of Welch's and a prediction interval.
std::optional<double> half_width(std::span<const Estimate> baselines, const Estimate& candidate,
                                 double confidence);

// The factor by which a true variance exceeds its estimate one time in ten.
double variance_allowance(int64_t degrees_of_freedom);

// The fewest observations in each run, up to `most`, that would bring half_width below `wanted` if
// the spreads stayed as they are.
std::optional<int64_t> count_needed(std::span<const Estimate> baselines, const Estimate& candidate,
                                    double confidence, double wanted, int64_t most);

}  // namespace plugbench
