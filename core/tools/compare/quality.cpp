#include "core/tools/compare/quality.hpp"

#include <algorithm>
#include <cmath>

#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

// Another rounding sends training along another path, and another seed along a far other one.
constexpr double loss_allowance = 0.05;
constexpr double seed_allowance = 0.1;
// A model that learns its few resident batches by heart has a loss that says little.
constexpr double resident_allowance = 0.25;

bool is_resident(const CaseResult& result) {
  return value_in(result.settings, "pipeline.mode") == "resident";
}

bool has_other_data(const CaseResult& one, const CaseResult& other) {
  const DataDescription a = one.data.value_or(DataDescription());
  const DataDescription b = other.data.value_or(DataDescription());
  return value_in(one.settings, "dataset.type") != value_in(other.settings, "dataset.type") ||
         a.samples != b.samples ||
         (!a.fingerprints.empty() && !b.fingerprints.empty() && a.fingerprints != b.fingerprints) ||
         (one.config.phase == PB_PHASE_TRAIN && is_resident(one) != is_resident(other));
}

bool has_other_seed(const CaseResult& one, const CaseResult& other) {
  return std::ranges::any_of(std::array{"seed", "pipeline.shuffle"}, [&](const char* key) {
    return value_in(one.settings, key) != value_in(other.settings, key);
  });
}

std::vector<double> update_counts(Cases cases) {
  std::vector<double> counts;
  for (const CaseResult* result : cases) {
    for (const Repeat& repeat : result->repeats) {
      const double steps =
          static_cast<double>(repeat.warmup_steps) + static_cast<double>(repeat.steps);
      counts.push_back(result->config.phase == PB_PHASE_TRAIN ? steps : 0);
    }
  }
  return counts;
}

// The share by which the last case was trained less, as a slower one is in the same time.
double update_shortfall(Cases cases) {
  const double usual = estimate_mean(update_counts(cases.first(cases.size() - 1))).mean;
  return usual > 0 ? std::max(0.0, 1 - estimate_mean(update_counts(cases.last(1))).mean / usual)
                   : 0;
}

bool is_evaluated(const std::string& name, const CaseResult& result) {
  const std::vector<Evaluation>& evaluations = result.repeats.front().evaluations;
  return !evaluations.empty() && evaluations.back().metrics.contains(name);
}

bool has_a_value(const std::vector<double>& values) {
  return std::ranges::any_of(values, [](double value) { return !std::isnan(value); });
}

// Of the baselines.
double typical_size(const MetricValues& values) {
  std::vector<double> sizes;
  for (const std::vector<double>& own : std::span(values).first(values.size() - 1)) {
    for (const double value : own) {
      if (!std::isnan(value)) {
        sizes.push_back(std::abs(value));
      }
    }
  }
  return quantile(sizes, 0.5);
}

void add_loss(Cases cases, bool same_seed, Quality& quality) {
  const auto lists_losses = [](const CaseResult* result) {
    return !result->repeats.front().losses.empty();
  };
  if (!std::ranges::all_of(cases, lists_losses)) {
    return;
  }
  MatchedLosses losses = matched_losses(cases);
  if (!same_seed || !std::ranges::all_of(losses.values, has_a_value)) {
    quality.notes.push_back(std::string("the loss is not compared, since ") +
                            (same_seed ? "the timed steps have no update in common"
                                       : "the seed or the order of the data differs"));
    return;
  }
  const bool resident = is_resident(*cases.back());
  const double start = std::abs(cases.front()->repeats.front().losses.front());
  const double scale = std::fmax(typical_size(losses.values), resident ? 1 : start / 10);
  if (scale > 0) {
    quality.series.push_back(
        {{loss_key, Direction::lower, Metric::Kind::quality},
         std::move(losses.values),
         scale,
         (resident ? resident_allowance : loss_allowance) + 3 * losses.noise / scale,
         true});
  }
}

}  // namespace

Quality quality_of(Cases cases) {
  const CaseResult& newest = *cases.back();
  const Cases baselines = cases.first(cases.size() - 1);
  const auto any_baseline = [&](auto differs) {
    return std::ranges::any_of(baselines, [&](auto* result) { return differs(*result, newest); });
  };
  Directions declared;
  std::set<std::string> names;
  for (const CaseResult* result : cases) {
    declared.insert(result->metric_directions.begin(), result->metric_directions.end());
  }
  for (const auto& [name, value] : baselines.back()->repeats.front().metrics) {
    if (find_metric(name, declared).value_or(Metric()).kind == Metric::Kind::quality) {
      names.insert(name);
    }
  }
  Quality quality;
  if (!names.empty() && any_baseline(has_other_data)) {
    quality.notes.emplace_back("quality is not compared, since the sides saw other data");
    return quality;
  }
  const bool same_seed = !any_baseline(has_other_seed);
  const std::vector<double> updates = update_counts(cases);
  names.erase(loss_key);
  for (const std::string& name : names) {
    MetricValues values = metric_values(name, cases);
    const auto is_nan = [](double value) { return std::isnan(value); };
    if (newest.metric_directions.contains(name) && std::ranges::all_of(values.back(), is_nan)) {
      quality.not_finite.push_back(name);
    } else if (!std::ranges::all_of(values, has_a_value)) {
      quality.notes.push_back(name + " is not compared, since not every run has it");
    } else {
      const bool evaluated = is_evaluated(name, newest);
      const double size = typical_size(values);
      quality.series.push_back(
          {find_metric(name, declared).value_or(Metric()), std::move(values), size > 0 ? size : 1,
           (same_seed ? 0 : seed_allowance) + (evaluated ? update_shortfall(cases) : 0),
           evaluated && std::ranges::min(updates) == std::ranges::max(updates)});
    }
  }
  add_loss(cases, same_seed, quality);
  return quality;
}

}  // namespace plugbench
