#include "core/tools/compare/quality.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/text/units.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

// Another rounding sends training along another path, and another seed along a far other one.
constexpr double loss_allowance = 0.05;
constexpr double seed_allowance = 0.1;
// Less training explains a small fall. Whether it explains a large one, nothing here can tell.
constexpr double most_shortfall_allowance = 0.1;
// A model that learns its few resident batches by heart has a loss that says little.
constexpr double resident_allowance = 0.25;

// Another kernel rounds a few activations the other way, which moves a quantised model's metrics.
// By name, this over the root of the number of rows is allowed for that.
const std::map<std::string, double>& rounding_allowances() {
  static const std::map<std::string, double> all{
      {"kl_divergence", 2}, {"output_error", 2}, {"same_top_token_fraction", 1}};
  return all;
}
// Below this, a divergence is fp32's own rounding.
constexpr double least_divergence = 1e-6;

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

// Collects the series of the cases that are alike.
class QualityFinder {
 public:
  QualityFinder(Cases all, size_t least_baselines) {
    const CaseResult& newest = *all.back();
    for (size_t i = 0; i < all.size(); ++i) {
      declared_.insert(all[i]->metric_directions.begin(), all[i]->metric_directions.end());
      if (!has_other_data(*all[i], newest)) {
        indexes_.push_back(i);
      }
    }
    const auto is_other = [&](size_t i) { return has_other_seed(*all[i], newest); };
    const auto others = static_cast<size_t>(std::ranges::count_if(indexes_, is_other));
    same_seed_ = others == 0 || indexes_.size() - others > least_baselines;
    if (same_seed_) {
      std::erase_if(indexes_, is_other);
    }
    std::ranges::transform(indexes_, std::back_inserter(cases_), [&](size_t i) { return all[i]; });
    if (cases_.size() < all.size() && !names_in(all).empty()) {
      quality_.notes.push_back(cases_.size() < 2
                                   ? "quality is not compared, since the sides saw other data"
                                   : "quality is not compared with " +
                                         counted(std::ssize(all) - std::ssize(cases_), "run") +
                                         " of other data or another seed");
    }
  }

  Quality find() {
    for (const std::string& name : names_in(Cases(cases_).first(cases_.size() - 1))) {
      name == loss_key ? add_loss() : add_metric(name);
    }
    return std::move(quality_);
  }

 private:
  [[nodiscard]] std::set<std::string> names_in(Cases cases) const {
    std::set<std::string> names;
    for (const CaseResult* result : cases) {
      for (const auto& [name, value] : result->repeats.front().metrics) {
        if (std::isfinite(value)) {
          names.insert(name);
        }
      }
    }
    std::erase_if(names, [&](const std::string& name) {
      return find_metric(name, declared_).value_or(Metric()).kind != Metric::Kind::quality;
    });
    return names;
  }

  // Leaves out the cases that have no value. Null where nothing is left to compare.
  QualitySeries* add_series(const std::string& name, MetricValues values, bool depends_on_updates) {
    QualitySeries series{find_metric(name, declared_).value_or(Metric())};
    std::vector<const CaseResult*> kept;
    for (size_t i = 0; i < values.size(); ++i) {
      if (has_a_value(values[i])) {
        kept.push_back(cases_[i]);
        series.cases.push_back(indexes_[i]);
        series.values.push_back(std::move(values[i]));
      }
    }
    if (kept.size() < 2 || kept.back() != cases_.back()) {
      quality_.notes.push_back(name + " is not compared, since a side lacks it");
      return nullptr;
    }
    if (kept.size() < cases_.size()) {
      quality_.notes.push_back(
          std::format("{} is compared without {} that lacks it", name,
                      kept.size() + 1 == cases_.size() ? "one run" : "each run"));
    }
    series.scale = typical_size(series.values);
    const double shortfall = depends_on_updates ? update_shortfall(kept) : 0;
    series.allowance = std::min(shortfall, most_shortfall_allowance);
    series.doubt = shortfall - series.allowance;
    return &quality_.series.emplace_back(std::move(series));
  }

  void add_metric(const std::string& name) {
    const CaseResult& newest = *cases_.back();
    MetricValues values = metric_values(name, cases_);
    const auto is_whole = [](const std::vector<double>& own) {
      return std::ranges::none_of(own, [](double value) { return std::isnan(value); });
    };
    const Metrics& metrics = newest.repeats.front().metrics;
    const bool is_of_storage = rounding_allowances().contains(name);
    // A pass over the training data is skipped where it would take long.
    const bool may_lack = (is_of_storage && !metrics.contains("bits_per_weight")) ||
                          name.starts_with("train_") ||
                          value_in(newest.settings, "measure.evaluate") == "false";
    if (!is_whole(values.back()) && !may_lack && std::ranges::any_of(values, is_whole)) {
      // A file holds null for what is not finite, which is read as no value at all.
      const bool was_given = newest.metric_directions.contains(name) ||
                             has_a_value(values.back()) ||
                             newest.repeats.front().metrics.contains(name);
      (was_given ? quality_.not_finite : quality_.absent).push_back(name);
      return;
    }
    const bool evaluated = is_evaluated(name, newest);
    if (QualitySeries* series = add_series(name, std::move(values), evaluated)) {
      const auto [fewest, most] = std::ranges::minmax(update_counts(cases_));
      series->scale = series->scale > 0 ? series->scale : 1;
      series->allowance += same_seed_ ? 0 : seed_allowance;
      series->is_repeatable = evaluated && fewest == most;
      if (const auto rows = number_at(metrics, "compared_rows"); is_of_storage && rows >= 1) {
        series->scale = std::max(typical_size(series->values), least_divergence);
        series->allowance += rounding_allowances().at(name) / std::sqrt(rows.value_or(1));
        series->is_repeatable = true;
      }
    }
  }

  void add_loss() {
    if (!same_seed_) {
      quality_.notes.emplace_back(
          "the loss is not compared, since the seed or the order of the data differs");
      return;
    }
    MatchedLosses losses = matched_losses(cases_);
    if (QualitySeries* series =
            add_series(loss_key, std::move(losses.values), !losses.is_matched)) {
      const bool resident = is_resident(*cases_.back());
      const std::vector<double>& listed = cases_.front()->repeats.front().losses;
      const double start = listed.empty() ? 0 : std::abs(listed.front());
      const double scale = std::fmax(series->scale, resident ? 1 : start / 10);
      series->scale = scale > 0 ? scale : 1;
      series->allowance +=
          (resident ? resident_allowance : loss_allowance) + 3 * losses.noise / series->scale;
      series->is_repeatable = losses.is_matched;
    }
  }

  Directions declared_;
  std::vector<size_t> indexes_;
  std::vector<const CaseResult*> cases_;
  bool same_seed_ = true;
  Quality quality_;
};

}  // namespace

Quality quality_of(Cases cases, size_t least_baselines) {
  return QualityFinder(cases, least_baselines).find();
}

}  // namespace plugbench
