#include "core/tools/trend/history.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace plugbench::trend {
namespace {

constexpr double false_alarm_rate = 0.05;

// A later level against an earlier one.
struct Rise {
  double before = 0;
  double now = 0;
  double error = 0;  // the standard error of their difference

  [[nodiscard]] double size() const { return now - before; }
};

class RiseJudge {
 public:
  RiseJudge(const Segmentation& fit, double threshold, size_t tries)
      : variance_(fit.variance),
        threshold_(threshold),
        reach_(quantile_above(fit, false_alarm_rate / 2)),
        strict_reach_(quantile_above(fit, false_alarm_rate / static_cast<double>(tries))) {}

  // The end of the last segment, against the earlier level that it exceeds most surely.
  [[nodiscard]] std::optional<Rise> surest_rise(std::span<const Segment> segments) const {
    const Segment& last = segments.back();
    std::vector<Rise> rises;
    for (const Segment& earlier : segments.first(segments.size() - 1)) {
      const size_t lowest = earlier.slope < 0 ? earlier.last : earlier.first;
      rises.push_back(rise(earlier.at(lowest), last.at(last.last),
                           earlier.leverage(lowest) + last.leverage(last.last)));
    }
    if (!last.is_flat()) {
      const auto length = static_cast<double>(last.last - last.first);
      rises.push_back(rise(last.at(last.first), last.at(last.last), length * length / last.spread));
    }
    return rises.empty() ? std::nullopt
                         : std::optional(std::ranges::max(rises, {}, [this](const Rise& one) {
                             return one.size() - half_width(one);
                           }));
  }

  // The last quarter of some runs against the rest, for a change too slight to have split them.
  [[nodiscard]] Rise recent_rise(std::span<const double> costs) const {
    const size_t recent = std::max<size_t>(2, costs.size() / 4);
    const auto early = costs.first(costs.size() - recent);
    const auto mean_of = [](std::span<const double> values) {
      return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
    };
    return rise(mean_of(early), mean_of(costs.last(recent)),
                1 / static_cast<double>(early.size()) + 1 / static_cast<double>(recent));
  }

  [[nodiscard]] double half_width(const Rise& one) const { return reach_ * one.error; }
  // The rise was picked from all places and series, so it must also pass a far stricter test of
  // being there at all.
  [[nodiscard]] bool is_beyond(const std::optional<Rise>& one) const {
    return one && one->size() - half_width(*one) > threshold_ &&
           one->size() > strict_reach_ * one->error;
  }
  [[nodiscard]] bool is_within(const std::optional<Rise>& one) const {
    return !one || one->size() + half_width(*one) <= threshold_;
  }

 private:
  static double quantile_above(const Segmentation& fit, double share) {
    return quantile(complement(boost::math::students_t(fit.degrees_of_freedom), share));
  }
  [[nodiscard]] Rise rise(double before, double now, double leverage) const {
    return {before, now, std::sqrt(variance_ * leverage)};
  }

  double variance_;
  double threshold_;
  double reach_;
  double strict_reach_;
};

// Changes of one sign that follow closely are one, as where a slope was fitted as several steps.
std::vector<Shift> shifts_of(std::span<const Segment> segments) {
  constexpr size_t longest_pause = 4;
  std::vector<Shift> shifts;
  const auto add = [&](const Shift& shift) {
    if (!shifts.empty() && shifts.back().size * shift.size > 0 &&
        shift.first <= shifts.back().last + longest_pause) {
      shifts.back() = {shifts.back().first, shift.last, shifts.back().size + shift.size};
    } else {
      shifts.push_back(shift);
    }
  };
  for (size_t i = 0; i < segments.size(); ++i) {
    const Segment& one = segments[i];
    const double start = one.at(one.first);
    const double jump = i > 0 ? start - segments[i - 1].at(segments[i - 1].last) : 0;
    // A line that starts at the earlier level, or short of it, has only begun a little early.
    const bool is_early = !one.is_flat() && jump / one.slope < 0.5 &&
                          std::abs(jump) < std::abs(one.at(one.last) - start) / 2;
    if (i > 0 && !is_early) {
      add({one.first, one.first, jump});
    }
    if (!one.is_flat()) {
      const auto lead = static_cast<size_t>(is_early ? std::lround(-jump / one.slope) : 0);
      add({one.first + 1 + lead, one.last, one.at(one.last) - start + (is_early ? jump : 0)});
    }
  }
  return shifts;
}

std::vector<double> levels_of(std::span<const Segment> segments) {
  std::vector<double> levels;
  for (const Segment& one : segments) {
    while (levels.size() <= one.last) {
      levels.push_back(one.at(levels.size()));
    }
  }
  return levels;
}

// The last rising shift that began no later than the run from which the level has stayed too high.
std::optional<size_t> cause_of(const History& history, double threshold) {
  size_t since = history.levels.size();
  while (since > 0 && history.levels[since - 1] > history.before + threshold) {
    --since;
  }
  std::optional<size_t> cause;
  for (size_t i = 0; i < history.shifts.size(); ++i) {
    // An outlier just before a step already has its level.
    if (history.shifts[i].size > 0 && (!cause || history.shifts[i].first <= since + 2)) {
      cause = i;
    }
  }
  return cause;
}

}  // namespace

History judge_history(std::span<const double> costs, double least_deviation, double threshold,
                      size_t series) {
  using enum History::Outcome;
  // Runs that agree to the last bit must not make a change of no importance look sure.
  const Segmentation fit = segment(costs, std::max({least_deviation, threshold / 100, 1e-6}));
  const RiseJudge judge(fit, threshold, series * costs.size());
  const std::span segments = fit.segments;
  std::vector<double> latest;
  for (size_t i = segments.back().first; i < costs.size(); ++i) {
    if (!std::ranges::binary_search(fit.outliers, i)) {
      latest.push_back(costs[i]);
    }
  }
  std::optional<Rise> rise = judge.surest_rise(segments);
  const bool has_risen = judge.is_beyond(rise);
  History history{
      .shifts = shifts_of(segments), .levels = levels_of(segments), .outliers = fit.outliers};
  // Two runs that agree are believed, unless outliers have been seen. Three are believed anyway.
  std::span settled = segments;
  if (segments.back().count < (fit.outliers.empty() ? 2 : 3)) {
    for (double dropped = 0; settled.size() > 1 && (dropped += settled.back().count) < 3;) {
      settled = settled.first(settled.size() - 1);
    }
  }
  if (has_risen != judge.is_beyond(judge.surest_rise(settled))) {
    history.outcome = unconfirmed;
  } else if (has_risen) {
    const bool needs_first =
        segments.front().count < 2 && !judge.is_beyond(judge.surest_rise(segments.subspan(1)));
    history.outcome = needs_first ? first_alone : risen;
  } else {
    if (latest.size() >= least_runs && judge.is_within(rise)) {
      const Rise recent = judge.recent_rise(latest);
      rise = rise && judge.is_within(recent) ? rise : recent;
    }
    history.outcome = rise && judge.is_within(rise) ? steady : too_noisy;
  }
  const Rise shown = rise.value_or(Rise{history.levels.front(), history.levels.back()});
  history.before = shown.before;
  history.now = shown.now;
  history.half_width = judge.half_width(shown);
  if (shown.size() > threshold) {
    history.cause = cause_of(history, threshold);
  }
  return history;
}

}  // namespace plugbench::trend
