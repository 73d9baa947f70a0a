// The candidate against its baselines in one metric: by Welch's interval for separate runs, and by
// a confidence sequence for the rounds of `ab`.
#pragma once

#include "core/tools/compare/confidence_sequence.hpp"
#include "core/tools/compare/metrics.hpp"

namespace plugbench {

inline constexpr int64_t most_repeats = 1000;

// Where the two sides ran by turns. Round i is repeat i of each.
struct Rounds {
  int64_t first_look = 0;
  int64_t count = 0;
  std::vector<size_t> used;  // those that were neither disturbed nor interrupted
};

// For each case, the logarithm of each repeat's cost, of which less is better. Infinite where a
// repeat has no value above 0.
MetricValues log_costs(const Metric& metric, Cases cases);
// None where a repeat lacks the metric. One miss of a target is dropped as the slowest.
std::optional<Estimate> estimate_cost(const Metric& metric, std::vector<double> log_costs);

class Contrast {
 public:
  // The candidate comes last.
  Contrast(std::vector<Estimate> sides, double confidence);
  // `values` has two sides, each with a finite value for every round that is used.
  Contrast(const MetricValues& values, const Rounds& rounds, double confidence);

  [[nodiscard]] double baseline() const { return candidate() - change(); }
  [[nodiscard]] double candidate() const { return sides_.back().mean; }
  [[nodiscard]] double change() const { return difference(baselines(), sides_.back()); }
  // None with too few observations.
  [[nodiscard]] std::optional<double> half_width() const;
  // How much further than `half_width` a change must lie, to be found four times in five.
  [[nodiscard]] double power_margin() const;
  // The observations of each side that would bring `half_width` below `wanted`, even if the spread
  // is larger than it seems. There must be a `half_width`.
  [[nodiscard]] std::optional<int64_t> count_needed(double wanted) const;
  // The baseline that lies far from the others, and by more than `least_gap`, with how far.
  [[nodiscard]] std::optional<std::pair<size_t, double>> outlier(double least_gap) const;

 private:
  [[nodiscard]] std::span<const Estimate> baselines() const {
    return std::span(sides_).first(sides_.size() - 1);
  }

  std::vector<Estimate> sides_;
  double confidence_;
  std::optional<ConfidenceSequence> sequence_;
  Estimate differences_;  // of the rounds
};

}  // namespace plugbench
