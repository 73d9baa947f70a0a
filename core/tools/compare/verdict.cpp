// From the repeats of paired cases to a verdict for each.
#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <ranges>

#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/pairing.hpp"
#include "core/tools/compare/quality.hpp"
#include "core/tools/compare/wording.hpp"

namespace plugbench {
namespace {

constexpr double false_alarm_rate = 0.05;
// Rounding must not turn a change of exactly the threshold into one beyond it.
constexpr double rounding = 1e-12;

Verdict worst_verdict(const Comparison& comparison) {
  Verdict worst = Verdict::excused;
  for (const CaseComparison& one : comparison.cases) {
    worst = std::min(worst, one.verdict);
  }
  return worst;
}

// What each side's own run said of the case.
void copy_notes(const Pairing& pairing, bool within_run, CaseComparison& one) {
  for (const Side& side : pairing.sides()) {
    if (side.result == nullptr) {
      continue;
    }
    const CaseResult& result = *side.result;
    const std::string name = (within_run ? result.config.id : run_name(*side.run)) + ": ";
    std::vector<std::string> notes = result.notes;
    for (const std::string& part : result.verification.unchecked) {
      one.unchecked.push_back(name + part);
      std::erase(notes, "not verified: " + part);
    }
    for (const std::string& note : notes) {
      one.notes.push_back(name + note);
    }
    for (const std::string& note : result.disturbances) {
      one.disturbances.push_back(name + note);
    }
    if (side.is_ok()) {
      std::optional<bool>& verified =
          &result == pairing.candidate.result ? one.candidate_verified : one.baseline_verified;
      verified = verified.value_or(true) && result.verified.value_or(false);
    }
  }
}

// Gives the verdict where a side is absent or not ok, and says whether that is so.
bool judge_failure(const Pairing& pairing, bool allow_unsupported, CaseComparison& one) {
  bool found = false;
  for (const Side& side : pairing.sides()) {
    if (side.is_ok()) {
      continue;
    }
    Verdict verdict = Verdict::missing;
    std::string reason = "it is not in " + run_name(*side.run);
    if (const CaseResult* result = side.result) {
      const bool excused = allow_unsupported && result->status == Status::unsupported;
      verdict = excused ? Verdict::excused : Verdict::failed;
      reason = "its status in " + run_name(*side.run) + " is " + name_of(result->status) +
               (result->error.empty() ? "" : ": " + result->error);
    }
    if (!found || verdict <= one.verdict) {
      one.verdict = verdict;
      one.reason = reason;
    }
    found = true;
  }
  return found;
}

// The first side whose repeats lack the metric, if any.
const Results* run_without(const Metric& metric, const Pairing& pairing) {
  const MetricValues costs = log_costs(metric, pairing.cases());
  for (size_t side = 0; side < costs.size(); ++side) {
    if (!estimate_cost(metric, costs[side])) {
      return pairing.sides()[side].run;
    }
  }
  return nullptr;
}

bool all_finite(const MetricValues& values) {
  return std::ranges::all_of(values | std::views::join,
                             [](double one) { return std::isfinite(one); });
}

// Every side must have the metric. A round in which a target was missed has no difference.
Contrast contrast_in(const Metric& metric, const Pairing& pairing, double confidence) {
  const MetricValues costs = log_costs(metric, pairing.cases());
  if (pairing.rounds && all_finite(costs)) {
    return {costs, *pairing.rounds, confidence};
  }
  std::vector<Estimate> estimates;
  for (const std::vector<double>& logs : costs) {
    estimates.push_back(estimate_cost(metric, logs).value_or(Estimate()));
  }
  return {std::move(estimates), confidence};
}

std::string repeats_advice(const std::optional<int64_t>& needed, const Pairing& pairing) {
  if (needed && pairing.rounds) {
    return "about " + counted(*needed, "undisturbed round") +
           " in all would settle it; go on with --resume, or raise --max-seconds";
  }
  if (needed) {
    return "about " + counted(*needed, "repeat") + " in each run would settle it";
  }
  return "even " + counted(most_repeats, "repeat") + " may not settle it: " +
         (pairing.baselines.size() > 1 ? "the baselines lie too far apart, or too few show how far"
                                       : "the change is too near the threshold");
}

void judge_interval(const Metric& metric, const Pairing& pairing, const Comparison& comparison,
                    CaseComparison& one) {
  const Contrast contrast = contrast_in(metric, pairing, comparison.confidence);
  const double change = contrast.change();
  const double threshold = std::log1p(comparison.options.threshold) + rounding;
  one.baseline = std::exp(metric.sign() * contrast.baseline());
  one.candidate = std::exp(metric.sign() * contrast.candidate());
  one.change = relative_change(change);
  one.threshold = comparison.options.threshold;
  if (const auto outlier = contrast.outlier(threshold)) {
    const std::string name = run_name(*pairing.baselines[outlier->first].run);
    one.outlying_baselines.push_back(name);
    one.notes.push_back(std::format(
        "{}: this baseline is an outlier, with {} {} against the others; leave it out if you know "
        "why",
        name, wording::cost_name(metric), wording::change_text(relative_change(outlier->second))));
  }
  const std::optional<double> half = contrast.half_width();
  if (!half) {
    one.more_could_settle = true;
    one.reason = pairing.rounds ? "too few rounds to show a spread; raise --max-seconds"
                                : "too few repeats to show a spread; run the default of 5, or more";
    return;
  }
  one.interval = {relative_change(change - *half), relative_change(change + *half)};
  one.detectable = relative_change(*half + contrast.power_margin());
  const bool is_quality = metric.kind == Metric::Kind::quality;
  if (change - *half > threshold) {
    one.verdict = is_quality ? Verdict::worse : Verdict::slower;
  } else if (change + *half <= threshold) {
    one.verdict = change + *half < -threshold && !is_quality ? Verdict::faster : Verdict::pass;
  } else {
    one.more_could_settle = true;
    one.repeats_needed = contrast.count_needed(std::abs(change - threshold));
    one.reason = repeats_advice(one.repeats_needed, pairing);
  }
}

// Leaves out a stage that some repeat lacks, as one new token lacks decoding.
std::vector<std::pair<std::string, Metric>> measured_stages(const Pairing& pairing,
                                                            const Metric& metric) {
  auto stages = stages_of(*pairing.candidate.result, metric);
  std::erase_if(stages, [&](auto& stage) { return run_without(stage.second, pairing) != nullptr; });
  return stages;
}

// A short stage can be far slower without the step showing it, so a case is no better than its
// worst stage. Returns the stage that decided the verdict, if one did.
const CaseComparison* judge_stages(const Pairing& pairing, const Comparison& comparison,
                                   CaseComparison& one) {
  for (const auto& [name, metric] : measured_stages(pairing, comparison.metric)) {
    judge_interval(metric, pairing, comparison,
                   one.stages.emplace_back(CaseComparison{.id = name}));
  }
  const CaseComparison* deciding = nullptr;
  for (const CaseComparison& stage : one.stages) {
    const auto need = [](const CaseComparison& of) {
      return of.repeats_needed.value_or(INT64_MAX);
    };
    const bool is_open = stage.verdict == Verdict::inconclusive;
    if ((stage.verdict <= Verdict::inconclusive && stage.verdict < one.verdict) ||
        (is_open && one.verdict == Verdict::inconclusive && need(stage) > need(one))) {
      deciding = &stage;
      one.verdict = stage.verdict;
      one.repeats_needed = stage.repeats_needed;
      one.more_could_settle = is_open;
      one.reason = is_open
                       ? "its " + stage.id + " is not decided: " + stage.reason
                       : "its " + stage.id + " is slower, though the whole step does not show it";
    }
  }
  return deciding;
}

// Other work on the machine changes no model's quality, so every round counts.
Contrast contrast_in(const QualitySeries& series, const Pairing& pairing, double confidence) {
  if (pairing.rounds && all_finite(series.values)) {
    Rounds all = *pairing.rounds;
    all.used.resize(all.count);
    std::iota(all.used.begin(), all.used.end(), 0);
    return {series.values, all, confidence};
  }
  std::vector<Estimate> estimates;
  for (std::vector<double> values : series.values) {
    std::erase_if(values, [](double value) { return std::isnan(value); });
    estimates.push_back(estimate_mean(values));
  }
  return {std::move(estimates), confidence};
}

// Quality stands in the way of a pass only where it looks worse, so noise in it costs no repeats.
CaseComparison judge_quality(const QualitySeries& series, const Pairing& pairing,
                             const Comparison& comparison) {
  const Contrast contrast = contrast_in(series, pairing, comparison.confidence);
  const double change = series.metric.sign() * contrast.change() / series.scale;
  CaseComparison one{.id = series.metric.name,
                     .baseline = contrast.baseline(),
                     .candidate = contrast.candidate(),
                     .change = change,
                     .threshold = comparison.options.quality_threshold + series.allowance};
  std::optional<double> half = contrast.half_width();
  if (!half && series.is_repeatable) {
    half = 0;
  }
  if (half) {
    one.interval = {change - *half / series.scale, change + *half / series.scale};
  }
  const double threshold = one.threshold + rounding;
  one.verdict = change <= threshold ? Verdict::pass
                : one.interval && one.interval->at(0) > threshold + series.doubt
                    ? Verdict::worse
                    : Verdict::inconclusive;
  return one;
}

void add_quality(const Quality& quality, const Pairing& pairing, const Comparison& comparison,
                 CaseComparison& one) {
  std::ranges::copy(quality.notes, std::back_inserter(one.notes));
  std::map<Verdict, std::vector<std::string>> phrases;
  for (const std::string& name : quality.not_finite) {
    one.quality.push_back({.id = name, .verdict = Verdict::worse});
    phrases[Verdict::worse].push_back(name + " is not a finite number");
  }
  for (const std::string& name : quality.absent) {
    one.quality.push_back({.id = name});
    phrases[Verdict::inconclusive].push_back(name + " is absent, or not a finite number");
  }
  for (const QualitySeries& series : quality.series) {
    const CaseComparison& row =
        one.quality.emplace_back(judge_quality(series, pairing, comparison));
    phrases[row.verdict].push_back(std::format("{} went from {} to {}", row.id,
                                               number_text(row.baseline.value_or(0)),
                                               number_text(row.candidate.value_or(0))));
  }
  if (comparison.options.allow_worse || phrases.empty()) {
    return;
  }
  const auto& [worst, causes] = *phrases.begin();
  if (worst == Verdict::worse || (worst == Verdict::inconclusive && worst < one.verdict)) {
    one.verdict = std::min(one.verdict, worst);
    one.more_could_settle = worst == Verdict::inconclusive && quality.absent.empty();
    one.repeats_needed.reset();
    one.reason = worst == Verdict::worse
                     ? "its quality is worse: " + joined(causes)
                     : "its quality may be worse, but that is not shown: " + joined(causes);
  }
}

// An interval proves nothing where a side was disturbed, and no pass where one may compute wrongly.
void withhold_doubtful_verdict(bool strict, CaseComparison& one) {
  const bool passes = one.verdict == Verdict::pass || one.verdict == Verdict::faster;
  const int64_t used = one.rounds ? std::ssize(one.rounds->used) : 0;
  const int64_t left_out = one.rounds ? one.rounds->count - used : 0;
  if (left_out > 0) {
    one.notes.push_back(std::format("{} of {} left out, as disturbed or interrupted", left_out,
                                    counted(used + left_out, "round")));
  }
  // If most rounds are left out, a side may be what disturbs them, and its slow ones are missed.
  if (one.rounds ? left_out > used || (left_out > 0 && !one.interval) : !one.disturbances.empty()) {
    one.reason = "a side was disturbed; run it again when the machine is quiet";
    one.more_could_settle = true;
    for (CaseComparison& stage : one.stages) {
      stage.verdict = Verdict::inconclusive;
      stage.repeats_needed.reset();
    }
  } else if (strict && passes &&
             (one.baseline_verified != true || one.candidate_verified != true)) {
    one.reason = "--strict needs both sides fully verified";
  } else {
    return;
  }
  one.verdict = Verdict::inconclusive;
  one.repeats_needed.reset();
}

// Results need not have fingerprints, and then only the settings say which data was used.
void note_missing_fingerprints(const Pairing& pairing, CaseComparison& one) {
  const auto has_any = [](const Side& side) {
    const std::optional<DataDescription>& data = side.result->data;
    return data && !data->fingerprints.empty();
  };
  for (const Side& baseline : pairing.baselines) {
    if (has_any(baseline) != has_any(pairing.candidate)) {
      one.notes.push_back(run_name(*(has_any(baseline) ? pairing.candidate : baseline).run) +
                          ": it has no fingerprint of the data, whose content is not compared");
    }
  }
}

// Gives the verdicts that need no interval. Returns the indexes of the cases that need one.
std::vector<size_t> judge_without_intervals(const std::vector<Pairing>& pairings,
                                            Comparison& comparison) {
  const CompareOptions& options = comparison.options;
  const Metric& metric = comparison.metric;
  std::vector<size_t> measured;
  std::string lack;
  bool any_has_it = false;
  for (const Pairing& pairing : pairings) {
    for (const Side& baseline : pairing.baselines) {
      if (baseline.result != nullptr && pairing.candidate.result != nullptr) {
        require_alike(baseline, pairing.candidate, options);
      }
    }
    CaseComparison& one =
        comparison.cases.emplace_back(CaseComparison{.id = pairing.id, .rounds = pairing.rounds});
    copy_notes(pairing, !comparison.across.empty(), one);
    if (judge_failure(pairing, options.allow_unsupported, one)) {
      continue;
    }
    if (const Results* run = run_without(metric, pairing)) {
      one.reason = "its repeats in " + run_name(*run) + " have no " + metric.name +
                   (metric.kind == Metric::Kind::quality ? " above 0" : "");
      lack = in_quotes(one.id) + ": " + one.reason;
    } else if (pairing.baselines.empty()) {
      one.candidate = std::exp(metric.sign() * contrast_in(metric, pairing, 0).candidate());
      one.verdict = pairing.is_reference ? Verdict::reference : Verdict::inconclusive;
      one.reason = pairing.is_reference ? "" : "it has no sibling to be held against";
    } else {
      any_has_it = true;
    }
    if (!pairing.baselines.empty()) {
      measured.push_back(comparison.cases.size() - 1);
    }
  }
  // A case that missed its target is no misuse of the metric, so its exit code stands.
  if (!any_has_it && !lack.empty() && metric.kind != Metric::Kind::quality &&
      worst_verdict(comparison) > Verdict::slower) {
    throw Refusal(printable("no case can be compared by this metric; " + lack +
                            (metric.name.ends_with("_to_target") ? "; set measure.until" : "")));
  }
  // Excusing every case would let a comparison of nothing pass.
  if (worst_verdict(comparison) == Verdict::excused) {
    for (CaseComparison& one : comparison.cases) {
      one.verdict = Verdict::inconclusive;
      one.reason = "no case could be compared, so none is excused; " + one.reason;
    }
  }
  return measured;
}

}  // namespace

std::vector<std::pair<std::string, Metric>> stages_of(const CaseResult& result,
                                                      const Metric& metric) {
  if (metric.name != sample_rate_key || !result.new_tokens) {
    return {};
  }
  return {{"prefill", {prefill_rate_key}}, {"decode", {decode_rate_key}}};
}

double relative_change(double log_ratio) {
  constexpr double largest = 700;
  return std::expm1(std::min(log_ratio, largest));
}

void judge(const std::vector<Pairing>& pairings, Comparison& comparison) {
  const CompareOptions& options = comparison.options;
  const Metric& metric = comparison.metric;
  const std::vector<size_t> measured = judge_without_intervals(pairings, comparison);
  size_t intervals = 0;
  for (const size_t index : measured) {
    if (run_without(metric, pairings[index]) == nullptr) {
      intervals += 1 + measured_stages(pairings[index], metric).size();
    }
  }
  // Bonferroni's correction.
  comparison.confidence =
      1 - false_alarm_rate / static_cast<double>(std::max<size_t>(intervals, 1));
  for (const size_t index : measured) {
    const Pairing& pairing = pairings[index];
    CaseComparison& one = comparison.cases[index];
    if (run_without(metric, pairing) == nullptr) {
      judge_interval(metric, pairing, comparison, one);
      const CaseComparison* deciding = judge_stages(pairing, comparison, one);
      withhold_doubtful_verdict(options.strict, one);
      if (one.verdict == Verdict::slower && metric.is_time()) {
        one.slowdown = explain_slowdown(pairing, deciding);
      }
    }
    add_quality(quality_of(pairing.cases(), 1), pairing, comparison, one);
    if (!options.varied.contains(Condition::dataset)) {
      note_missing_fingerprints(pairing, one);
    }
    one.implementations_changed = implementations_changed(pairing);
  }
}

int exit_code_of(Verdict verdict, const CompareOptions& options) {
  switch (verdict) {
    case Verdict::failed:
    case Verdict::missing: return 3;
    case Verdict::slower:
    case Verdict::worse: return 1;
    case Verdict::inconclusive: return options.allow_inconclusive ? 0 : 4;
    default: return 0;
  }
}

int exit_code_of(const Comparison& comparison) {
  return exit_code_of(worst_verdict(comparison), comparison.options);
}

}  // namespace plugbench
