// From each case's runs to its courses and its verdict.
#include <algorithm>
#include <cmath>
#include <format>
#include <functional>

#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/quality.hpp"
#include "core/tools/trend/runs.hpp"
#include "core/tools/trend/trend.hpp"

namespace plugbench::trend {
namespace {

using Sides = std::vector<Side>;

// A metric's values as costs, of which less is better and whose differences can be judged.
struct Costs {
  Sides sides;
  std::vector<Estimate> estimates;  // one for each side
  double threshold = 0;
  std::function<double(double)> to_value;
  std::function<double(double)> to_share;
};

// The first few, and how many more there are.
std::string some_of(std::vector<std::string> names) {
  constexpr int64_t most_named = 5;
  const int64_t more = std::ssize(names) - most_named;
  if (more > 0) {
    names.resize(most_named);
  }
  return joined(names) + (more > 0 ? " and " + count_text(more) + " more" : "");
}

std::vector<const CaseResult*> cases_of(const Sides& sides) {
  std::vector<const CaseResult*> cases;
  std::ranges::transform(sides, std::back_inserter(cases), &Side::result);
  return cases;
}

class CaseJudge {
 public:
  CaseJudge(std::span<const Results> runs, const CompareOptions& options, size_t case_count)
      : runs_(runs), options_(options), case_count_(case_count) {}

  // `sides` are those of the runs that have the case.
  [[nodiscard]] CaseTrend judge(const std::string& id, const Sides& sides,
                                const Metric& metric) const {
    CaseTrend one{.id = id};
    const Sides sound = sound_sides(sides, one);
    one.courses.push_back(course_of(metric, log_costs_of(metric, sound), options_.threshold));
    if (sound.size() >= least_runs) {
      for (const auto& [name, rate] : stages_of(*sound.back().result, metric)) {
        if (const Costs costs = log_costs_of(rate, sound); !costs.sides.empty()) {
          one.courses.push_back(course_of(rate, costs, options_.threshold));
        }
      }
    }
    const size_t costs = one.courses.size();
    const Quality quality =
        sound.size() < least_runs ? Quality() : quality_of(cases_of(sound), least_runs - 1);
    add_quality(quality, sound, one);
    for (size_t i = 1; i < (options_.allow_worse ? costs : one.courses.size()); ++i) {
      const Verdict verdict = one.courses[i].verdict;
      one.deciding = verdict < one.courses[one.deciding].verdict ? i : one.deciding;
    }
    one.verdict = one.courses[one.deciding].verdict;
    one.reason = one.courses[one.deciding].reason;
    for (const auto& [names, verdict] : {std::pair{&quality.absent, Verdict::inconclusive},
                                         {&quality.not_finite, Verdict::worse}}) {
      if (!names->empty() && !options_.allow_worse && verdict < one.verdict) {
        one.verdict = verdict;
        one.reason =
            joined(*names) + " is absent or not a finite number in " + run_name(*sound.back().run);
      }
    }
    judge_newest(sides.back(), one);
    return one;
  }

 private:
  [[nodiscard]] size_t index_of(const Side& side) const { return side.run - runs_.data(); }

  Sides sound_sides(const Sides& sides, CaseTrend& one) const {
    Sides sound;
    std::map<std::string, std::vector<std::string>> left_out;
    const auto newest_ok = std::ranges::find_if(sides.rbegin(), sides.rend(), &Side::is_ok);
    for (const Side& side : sides) {
      require_alike(side, newest_ok != sides.rend() ? *newest_ok : sides.back(), options_);
      if (side.is_ok() && side.result->disturbances.empty()) {
        sound.push_back(side);
      } else {
        left_out[side.is_ok() ? "disturbed" : name_of(side.result->status)].push_back(
            run_name(*side.run));
      }
    }
    for (const auto& [cause, names] : left_out) {
      one.notes.push_back("left out as " + cause + ": " + some_of(names));
    }
    return sound;
  }

  // Nothing passes unless the newest run has its say.
  void judge_newest(const Side& last, CaseTrend& one) const {
    const std::string name = run_name(runs_.back());
    const CaseResult& result = *last.result;
    const auto set = [&](Verdict verdict, const std::string& reason) {
      one.verdict = verdict;
      one.reason = reason;
    };
    const std::vector<Point>& points = one.courses.front().points;
    if (last.run != &runs_.back()) {
      set(Verdict::missing, "it is not in the newest run, " + name);
    } else if (!last.is_ok()) {
      set(options_.allow_unsupported && result.status == Status::unsupported ? Verdict::excused
                                                                             : Verdict::failed,
          "its status in the newest run, " + name + ", is " + name_of(result.status) +
              (result.error.empty() ? "" : ": " + result.error));
    } else if (one.verdict != Verdict::pass) {
      return;
    } else if (!result.disturbances.empty()) {
      set(Verdict::inconclusive,
          "the newest run, " + name + ", was disturbed: " + result.disturbances.front());
    } else if (points.back().run != index_of(last)) {
      set(Verdict::inconclusive, "the newest run, " + name + ", has no " + options_.metric);
    } else if (options_.strict && result.verified != true) {
      set(Verdict::inconclusive, "--strict needs the newest run fully verified");
    }
  }

  [[nodiscard]] Costs log_costs_of(const Metric& metric, const Sides& sides) const {
    Costs costs{.threshold = std::log1p(options_.threshold),
                .to_value = [sign = metric.sign()](double cost) { return std::exp(sign * cost); },
                .to_share = relative_change};
    for (size_t i = 0; const std::vector<double>& logs : log_costs(metric, cases_of(sides))) {
      if (const std::optional<Estimate> estimate = estimate_cost(metric, logs)) {
        costs.sides.push_back(sides[i]);
        costs.estimates.push_back(*estimate);
      }
      ++i;
    }
    return costs;
  }

  void add_quality(const Quality& quality, const Sides& sides, CaseTrend& one) const {
    std::ranges::copy(quality.notes, std::back_inserter(one.notes));
    for (const QualitySeries& series : quality.series) {
      const double factor = series.metric.sign() / series.scale;
      Costs costs{.threshold = options_.quality_threshold + series.allowance,
                  .to_value = [factor](double cost) { return cost / factor; },
                  .to_share = std::identity()};
      std::ranges::transform(series.cases, std::back_inserter(costs.sides),
                             [&](size_t i) { return sides[i]; });
      for (std::vector<double> values : series.values) {
        std::erase_if(values, [](double value) { return std::isnan(value); });
        std::ranges::for_each(values, [factor](double& value) { value *= factor; });
        costs.estimates.push_back(estimate_mean(values));
      }
      Course& course = one.courses.emplace_back(course_of(series.metric, costs, costs.threshold));
      // As in a comparison, quality stands in the way of a pass only where it looks worse.
      if (course.verdict == Verdict::inconclusive && course.change <= course.threshold) {
        course.verdict = Verdict::pass;
        course.reason.clear();
      } else if (course.verdict == Verdict::worse &&
                 course.change <= course.threshold + series.doubt) {
        course.verdict = Verdict::inconclusive;
        course.reason =
            series.metric.name + " is worse, but the newest run also made fewer updates";
      }
    }
  }

  [[nodiscard]] std::vector<Difference> differences_between(const Side& before,
                                                            const Side& after) const {
    std::vector<Difference> differences =
        case_differences({{.baselines = {before}, .candidate = after}});
    std::ranges::move(environment_differences({before.run, 1}, *after.run),
                      std::back_inserter(differences));
    return differences;
  }

  [[nodiscard]] Change change_of(const Shift& shift, const Costs& costs,
                                 const Metric& metric) const {
    const Sides& sides = costs.sides;
    Change change{index_of(sides[shift.first]), index_of(sides[shift.last]), shift.is_step(),
                  costs.to_share(shift.size)};
    // Noise can misplace a change by a run.
    for (const size_t slack : {0, 1}) {
      const Side& before = sides[shift.first - std::min(shift.first, 1 + slack)];
      const Side& after = sides[std::min(shift.last + slack, sides.size() - 1)];
      if (std::vector<Difference> found = differences_between(before, after);
          slack == 0 || (change.differences.empty() && !found.empty())) {
        change.between = {index_of(before), index_of(after)};
        change.differences = std::move(found);
      }
    }
    if (shift.size > 0 && metric.name == options_.metric && metric.is_time()) {
      change.slowdown =
          explain_slowdown({.baselines = {sides[shift.first - 1]}, .candidate = sides[shift.last]});
    }
    return change;
  }

  [[nodiscard]] Course course_of(const Metric& metric, const Costs& costs, double threshold) const {
    Course course{.metric = metric, .threshold = threshold};
    std::vector<double> means;
    std::vector<double> variances;
    for (size_t i = 0; const Estimate& estimate : costs.estimates) {
      means.push_back(estimate.mean);
      variances.push_back(estimate.variance);
      const double value = costs.to_value(estimate.mean);
      course.points.push_back({index_of(costs.sides[i++]), value, value});
    }
    if (means.size() < least_runs) {
      course.reason = std::format("too few runs to judge: {} with {}, and a trend needs {}",
                                  counted(std::ssize(means), "sound run"), metric.name, least_runs);
      return course;
    }
    const History history =
        judge_history(means, std::sqrt(quantile(variances, 0.5)), costs.threshold, case_count_);
    for (size_t i = 0; i < means.size(); ++i) {
      course.points[i].level = costs.to_value(history.levels[i]);
      course.points[i].is_outlier = std::ranges::binary_search(history.outliers, i);
    }
    const double rise = history.now - history.before;
    course.before = costs.to_value(history.before);
    course.now = costs.to_value(history.now);
    course.limit = costs.to_value(history.before + costs.threshold);
    course.change = costs.to_share(rise);
    course.interval = {costs.to_share(rise - history.half_width),
                       costs.to_share(rise + history.half_width)};
    for (size_t i = 0; i < history.shifts.size(); ++i) {
      if (i == history.cause) {
        course.cause = course.changes.size();
      }
      if (i == history.cause || std::abs(history.shifts[i].size) > costs.threshold / 2) {
        course.changes.push_back(change_of(history.shifts[i], costs, metric));
      }
    }
    switch (history.outcome) {
      case History::Outcome::steady: course.verdict = Verdict::pass; break;
      case History::Outcome::risen:
        course.verdict = metric.kind == Metric::Kind::quality ? Verdict::worse : Verdict::slower;
        break;
      case History::Outcome::unconfirmed:
        course.reason =
            "the newest " + metric.name +
            " is unlike that of the runs before; another run will tell a change from an outlier";
        break;
      case History::Outcome::first_alone:
        course.reason = "only the first run had a better " + metric.name +
                        "; leave it out if it was an outlier";
        break;
      case History::Outcome::too_noisy:
        course.reason = "the interval of " + metric.name +
                        " holds the threshold, or is too unsure; more runs will narrow it";
        break;
    }
    return course;
  }

  std::span<const Results> runs_;
  const CompareOptions& options_;
  size_t case_count_;
};

}  // namespace

Trend judge_trend(std::vector<Results> runs, const CompareOptions& options) {
  Trend trend{.options = options, .warnings = put_in_order(runs, options)};
  std::vector<std::string> ids;
  std::map<std::string, Sides> sides;
  for (const Results& run : runs) {
    require_common_case(run, runs.back(), options.metric);
    trend.runs.push_back({run_name(run), run.started});
    for (const CaseResult& result : run.cases) {
      Sides& own = sides[result.config.id];
      if (own.empty()) {
        ids.push_back(result.config.id);
      }
      own.push_back({&run, &result});
    }
  }
  const Metric metric = require_metric(options.metric, runs.back());
  const CaseJudge judge(runs, options, ids.size());
  for (const std::string& id : ids) {
    trend.cases.push_back(judge.judge(id, sides[id], metric));
  }
  // Excusing every case would let a trend of nothing pass.
  if (std::ranges::count(trend.cases, Verdict::excused, &CaseTrend::verdict) ==
      std::ssize(trend.cases)) {
    std::ranges::for_each(trend.cases, [](CaseTrend& one) { one.verdict = Verdict::inconclusive; });
  }
  return trend;
}

int exit_code_of(const Trend& trend) {
  return exit_code_of(std::ranges::min_element(trend.cases, {}, &CaseTrend::verdict)->verdict,
                      trend.options);
}

}  // namespace plugbench::trend
