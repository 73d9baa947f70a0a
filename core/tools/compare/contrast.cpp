#include "core/tools/compare/contrast.hpp"

#include <algorithm>
#include <cmath>

namespace plugbench {

MetricValues log_costs(const Metric& metric, Cases cases) {
  MetricValues costs = metric_values(metric.name, cases);
  for (std::vector<double>& values : costs) {
    for (double& value : values) {
      value = value > 0 ? metric.sign() * std::log(value) : HUGE_VAL;
    }
  }
  return costs;
}

std::optional<Estimate> estimate_cost(const Metric& metric, std::vector<double> log_costs) {
  const auto lacking = std::ranges::count(log_costs, HUGE_VAL);
  // A repeat that never reached its target is the slowest, which is dropped with the fastest. Of
  // three that all arrived none is dropped, since the one left would show no spread.
  if (metric.name.ends_with("_to_target") && lacking <= 1 && std::ssize(log_costs) + lacking > 3) {
    return estimate_trimmed_mean(std::move(log_costs));
  }
  return lacking == 0 && !log_costs.empty() ? std::optional(estimate_mean(log_costs))
                                            : std::nullopt;
}

Contrast::Contrast(std::vector<Estimate> sides, double confidence)
    : sides_(std::move(sides)), confidence_(confidence) {}

Contrast::Contrast(const MetricValues& values, const Rounds& rounds, double confidence)
    : confidence_(confidence), sequence_(std::in_place, rounds.first_look, confidence) {
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> differences;
  for (const size_t round : rounds.used) {
    a.push_back(values.front().at(round));
    b.push_back(values.back().at(round));
    differences.push_back(b.back() - a.back());
  }
  sides_ = {estimate_mean(a.empty() ? values.front() : a),
            estimate_mean(b.empty() ? values.back() : b)};
  differences_ = differences.empty() ? Estimate() : estimate_mean(differences);
}

std::optional<double> Contrast::half_width() const {
  return sequence_ ? sequence_->half_width(differences_)
                   : plugbench::half_width(baselines(), sides_.back(), confidence_);
}

double Contrast::power_margin() const {
  // An interval of this confidence leaves one time in five on each side.
  constexpr double four_in_five = 0.6;
  const Estimate none{.count = 2};
  return (sequence_ ? plugbench::half_width({&none, 1}, differences_, four_in_five)
                    : plugbench::half_width(baselines(), sides_.back(), four_in_five))
      .value_or(0);
}

std::optional<int64_t> Contrast::count_needed(double wanted) const {
  std::vector<Estimate> cautious = sequence_ ? std::vector{differences_} : sides_;
  int64_t degrees_of_freedom = 0;
  for (const Estimate& estimate : cautious) {
    degrees_of_freedom += estimate.degrees_of_freedom();
  }
  const double allowance = variance_allowance(degrees_of_freedom);
  for (Estimate& estimate : cautious) {
    estimate.variance *= allowance;
  }
  return sequence_ ? sequence_->count_needed(cautious.front(), wanted, most_repeats)
                   : plugbench::count_needed(std::span(cautious).first(cautious.size() - 1),
                                             cautious.back(), confidence_, wanted, most_repeats);
}

// This is Grubbs's test. With two or three others it sees hardly anything, so a gap of several
// times their whole range counts too.
std::optional<std::pair<size_t, double>> Contrast::outlier(double least_gap) const {
  constexpr double many_ranges = 5;
  std::vector<Estimate> others(baselines().begin(), baselines().end());
  if (others.size() < 3) {
    return std::nullopt;
  }
  const auto farthest = std::ranges::max_element(
      others, {}, [mean = baseline()](const Estimate& run) { return std::abs(run.mean - mean); });
  const auto index = static_cast<size_t>(farthest - others.begin());
  others.erase(farthest);
  const double gap = difference(others, sides_[index]);
  const auto [least, most] = std::ranges::minmax(others, {}, &Estimate::mean);
  const double confidence = 1 - 0.05 / static_cast<double>(baselines().size());
  const double reach =
      std::min(plugbench::half_width(others, sides_[index], confidence).value_or(HUGE_VAL),
               many_ranges * std::max(least_gap, most.mean - least.mean));
  return std::abs(gap) > std::max(least_gap, reach) ? std::optional(std::pair(index, gap))
                                                    : std::nullopt;
}

}  // namespace plugbench
