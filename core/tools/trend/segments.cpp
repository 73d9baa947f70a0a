#include "core/tools/trend/segments.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/stats/stats.hpp"

namespace plugbench::trend {
namespace {

constexpr double outlier_deviations = 3.5;
constexpr size_t shortest_line = 4;

double median_of(std::span<const double> values) {
  return quantile(std::vector(values.begin(), values.end()), 0.5);
}

// From the differences of points `lag` apart, of which a slope moves all and a step only a few.
double deviation_at_lag(std::span<const double> values, size_t lag, double least) {
  constexpr double median_to_deviation = 1.4826;  // for normal values
  std::vector<double> gaps(values.size() - lag);
  for (size_t i = 0; i < gaps.size(); ++i) {
    gaps[i] = (values[i + lag] - values[i]) / std::sqrt(2);
  }
  const double usual = median_of(gaps);
  std::ranges::for_each(gaps, [usual](double& gap) { gap = std::abs(gap - usual); });
  return std::max(least, median_to_deviation * median_of(gaps));
}

// An outlier lies beyond both its earlier and its later neighbours, as no point of a step does.
std::vector<size_t> find_outliers(std::span<const double> values, double deviation) {
  constexpr size_t neighbours = 3;
  std::vector<size_t> outliers;
  std::vector<double> kept{values.front()};
  for (size_t i = 1; i + 1 < values.size(); ++i) {
    const double before = median_of(std::span(kept).last(std::min(neighbours, kept.size())));
    const double after =
        median_of(values.subspan(i + 1, std::min(neighbours, values.size() - i - 1)));
    const double beyond =
        std::max(values[i] - std::max(before, after), std::min(before, after) - values[i]);
    if (beyond > outlier_deviations * deviation) {
      outliers.push_back(i);
    } else {
      kept.push_back(values[i]);
    }
  }
  return outliers;
}

// Fits any stretch of the points in constant time, from running sums.
class Fitter {
 public:
  Fitter(std::span<const double> values, std::vector<size_t> positions)
      : positions_(std::move(positions)), origin_(values.front()) {
    for (const size_t position : positions_) {
      const auto x = static_cast<long double>(position);
      const long double y = values[position] - origin_;
      const Sums& last = sums_.back();
      sums_.push_back({last.x + x, last.xx + x * x, last.y + y, last.xy + x * y, last.yy + y * y});
    }
  }

  // A slope, and a split, must each lower the sum of squares by `penalty`.
  [[nodiscard]] std::vector<Segment> segments(double penalty) const {
    std::vector<Segment> found;
    std::vector<std::pair<size_t, size_t>> open{{0, positions_.size()}};
    while (!open.empty()) {
      const auto [begin, end] = open.back();
      open.pop_back();
      auto [whole, least_cost] = fit(begin, end, penalty);
      size_t best = begin;
      for (size_t split = begin + 1; split < end; ++split) {
        const double cost =
            fit(begin, split, penalty).second + fit(split, end, penalty).second + penalty;
        if (cost < least_cost) {
          least_cost = cost;
          best = split;
        }
      }
      if (best == begin) {
        found.push_back(whole);
      } else {
        open.insert(open.end(), {{best, end}, {begin, best}});
      }
    }
    return found;
  }

 private:
  struct Sums {
    long double x = 0, xx = 0, y = 0, xy = 0, yy = 0;
  };

  // The better of a level and a line, with its cost.
  [[nodiscard]] std::pair<Segment, double> fit(size_t begin, size_t end, double penalty) const {
    const Sums& from = sums_[begin];
    const Sums& to = sums_[end];
    const auto count = static_cast<double>(end - begin);
    const long double x = to.x - from.x;
    const long double y = to.y - from.y;
    const auto spread = static_cast<double>(to.xx - from.xx - x * x / count);
    const auto product = static_cast<double>(to.xy - from.xy - x * y / count);
    const auto squares = static_cast<double>(to.yy - from.yy - y * y / count);
    Segment segment{positions_[begin],
                    positions_[end - 1],
                    count,
                    static_cast<double>(x) / count,
                    0,
                    origin_ + static_cast<double>(y) / count};
    if (end - begin < shortest_line || product * product / spread <= penalty) {
      return {segment, squares};
    }
    segment.spread = spread;
    segment.slope = product / spread;
    return {segment, squares - product * product / spread + penalty};
  }

  std::vector<size_t> positions_;
  double origin_;
  std::vector<Sums> sums_{Sums()};
};

// Sets the degrees of freedom, and returns the variance that the residuals show.
double residual_variance(std::span<const double> values, std::span<const size_t> positions,
                         Segmentation& found) {
  constexpr double most_correlation = 0.8;
  double squares = 0;
  double products = 0;
  double previous = 0;
  auto segment = found.segments.begin();
  for (const size_t position : positions) {
    segment += position > segment->last ? 1 : 0;
    const double residual = values[position] - segment->at(position);
    squares += residual * residual;
    products += residual * std::exchange(previous, residual);
  }
  const auto lines = std::ranges::count(found.segments, false, &Segment::is_flat);
  found.degrees_of_freedom = std::max(
      1.0, static_cast<double>(std::ssize(positions) - std::ssize(found.segments) - lines));
  const double correlation =
      squares > 0 ? std::clamp(products / squares, 0.0, most_correlation) : 0;
  return squares / found.degrees_of_freedom * (1 + correlation) / (1 - correlation);
}

}  // namespace

Segmentation segment(std::span<const double> values, double least_deviation) {
  constexpr size_t longest_lag = 8;
  constexpr int passes = 3;
  const double near = deviation_at_lag(values, 1, least_deviation);
  const double far =
      deviation_at_lag(values, std::clamp<size_t>(values.size() / 12, 1, longest_lag), near);
  Segmentation found{.outliers = find_outliers(values, near), .variance = far * far};
  std::vector<size_t> positions;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::ranges::binary_search(found.outliers, i)) {
      positions.push_back(i);
    }
  }
  const Fitter fitter(values, positions);
  // Noise alone seldom gains more than this many variances, at the best of all places.
  const double penalty = 2 * std::log(static_cast<double>(values.size())) + 3;
  for (int pass = 0; pass < passes; ++pass) {
    found.segments = fitter.segments(penalty * found.variance);
    found.variance = std::max(found.variance, residual_variance(values, positions, found));
  }
  return found;
}

}  // namespace plugbench::trend
