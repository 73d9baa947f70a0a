#include "core/base/stats/stats.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace plugbench {

Interval mean_interval(std::span<const double> observations) {
  if (observations.empty()) {
    throw std::invalid_argument("an empty sample has no mean");
  }
  const double sum = std::accumulate(observations.begin(), observations.end(), 0.0);
  return interval_around(sum / static_cast<double>(observations.size()), observations);
}

Interval interval_around(double estimate, std::span<const double> observations) {
  if (observations.size() < 2) {
    return {estimate, std::nullopt};
  }
  const auto count = static_cast<double>(observations.size());
  double squares = 0;
  for (const double value : observations) {
    squares += (value - estimate) * (value - estimate);
  }
  const double half_width = boost::math::quantile(boost::math::students_t(count - 1), 0.975) *
                            std::sqrt(squares / (count - 1) / count);
  return {estimate, std::array{estimate - half_width, estimate + half_width}};
}

double quantile(std::vector<double> sample, double share) {
  if (sample.empty()) {
    throw std::invalid_argument("an empty sample has no quantile");
  }
  std::ranges::sort(sample);
  const double place = std::clamp(share, 0.0, 1.0) * static_cast<double>(sample.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sample[below], sample[std::min(below + 1, sample.size() - 1)],
                   place - static_cast<double>(below));
}

}  // namespace plugbench
