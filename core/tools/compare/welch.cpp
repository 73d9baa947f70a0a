#include "core/tools/compare/welch.hpp"

#include <algorithm>
#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace plugbench {
namespace {

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double squared_deviations(std::span<const double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) {
    squares += (value - mean) * (value - mean);
  }
  return squares;
}

std::vector<double> each(std::span<const Estimate> runs, double Estimate::* part) {
  std::vector<double> values(runs.size());
  std::ranges::transform(runs, values.begin(), part);
  return values;
}

double t_half_width(double variance, double degrees_of_freedom, double confidence) {
  return std::sqrt(variance) *
         boost::math::quantile(boost::math::students_t(degrees_of_freedom), (1 + confidence) / 2);
}

double welch_half_width(std::span<const Estimate> baselines, const Estimate& candidate,
                        double confidence) {
  double variance = 0;
  double satterthwaite = 0;
  const auto add = [&](const Estimate& run, double weight) {
    const double part = weight * weight * run.variance;
    variance += part;
    satterthwaite += part * part / static_cast<double>(run.degrees_of_freedom());
  };
  add(candidate, 1);
  for (const Estimate& run : baselines) {
    add(run, 1 / static_cast<double>(baselines.size()));
  }
  return satterthwaite > 0 ? t_half_width(variance, variance * variance / satterthwaite, confidence)
                           : 0;
}

double variance_between(std::span<const Estimate> runs) {
  return runs.size() < 2 ? 0
                         : squared_deviations(each(runs, &Estimate::mean)) /
                               static_cast<double>(runs.size() - 1);
}

// `between` holds the drift and the baselines' own noise, so a noisier candidate adds its excess.
double half_width_with_drift(std::span<const Estimate> baselines, const Estimate& candidate,
                             double between, double confidence) {
  const double within = welch_half_width(baselines, candidate, confidence);
  if (baselines.size() < 2) {
    return within;
  }
  const auto runs = static_cast<double>(baselines.size());
  const double excess =
      std::max(0.0, candidate.variance - mean_of(each(baselines, &Estimate::variance)));
  return std::max(
      within, std::hypot(t_half_width(between * (1 + 1 / runs), runs - 1, confidence),
                         t_half_width(excess, static_cast<double>(candidate.degrees_of_freedom()),
                                      confidence)));
}

bool all_show_spread(std::span<const Estimate> baselines, const Estimate& candidate) {
  return candidate.degrees_of_freedom() > 0 &&
         std::ranges::all_of(baselines,
                             [](const Estimate& run) { return run.degrees_of_freedom() > 0; });
}

}  // namespace

Estimate estimate_mean(std::span<const double> observations) {
  if (observations.empty()) {
    throw std::invalid_argument("an empty sample has no mean");
  }
  const auto count = static_cast<double>(observations.size());
  return {.mean = mean_of(observations),
          .variance = count > 1 ? squared_deviations(observations) / (count * (count - 1)) : 0,
          .count = std::ssize(observations)};
}

Estimate estimate_trimmed_mean(std::vector<double> observations) {
  if (observations.size() < 3) {
    throw std::invalid_argument("a trimmed mean needs three observations");
  }
  std::ranges::sort(observations);
  const auto kept = std::span(observations).subspan(1, observations.size() - 2);
  observations.front() = kept.front();
  observations.back() = kept.back();
  const auto count = static_cast<double>(kept.size());
  return {.mean = mean_of(kept),
          .variance = count > 1 ? squared_deviations(observations) / (count * (count - 1)) : 0,
          .count = std::ssize(observations),
          .dropped = 2};
}

double difference(std::span<const Estimate> baselines, const Estimate& candidate) {
  return candidate.mean - mean_of(each(baselines, &Estimate::mean));
}

std::optional<double> half_width(std::span<const Estimate> baselines, const Estimate& candidate,
                                 double confidence) {
  if (!all_show_spread(baselines, candidate)) {
    return std::nullopt;
  }
  return half_width_with_drift(baselines, candidate, variance_between(baselines), confidence);
}

double variance_allowance(int64_t degrees_of_freedom) {
  const auto degrees = static_cast<double>(degrees_of_freedom);
  return degrees / boost::math::quantile(boost::math::chi_squared(degrees), 0.1);
}

std::optional<int64_t> count_needed(std::span<const Estimate> baselines, const Estimate& candidate,
                                    double confidence, double wanted, int64_t most) {
  if (!all_show_spread(baselines, candidate)) {
    return std::nullopt;
  }
  const double between = variance_between(baselines);
  const double noise = mean_of(each(baselines, &Estimate::variance));
  const auto is_enough = [&](int64_t count) {
    std::vector<Estimate> longer(baselines.size());
    std::ranges::transform(baselines, longer.begin(),
                           [&](const Estimate& run) { return run.with_count(count); });
    const Estimate longer_candidate = candidate.with_count(count);
    // More observations shrink the part of the spread between runs that is noise, not the drift.
    const double left = noise > 0 ? mean_of(each(longer, &Estimate::variance)) / noise : 1;
    const double spread = between - std::min(between, noise) * (1 - left);
    return all_show_spread(longer, longer_candidate) &&
           half_width_with_drift(longer, longer_candidate, spread, confidence) < wanted;
  };
  if (!is_enough(most)) {
    return std::nullopt;
  }
  int64_t enough = most;
  for (int64_t too_few = 1; enough - too_few > 1;) {
    const int64_t middle = std::midpoint(too_few, enough);
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace plugbench
