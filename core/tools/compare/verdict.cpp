// From the repeats of paired cases to a verdict for each.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/base/text/refusal.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

constexpr double false_alarm_rate = 0.05;
constexpr int64_t most_repeats = 1000;
// An interval of this confidence leaves one time in five on each side.
constexpr double four_in_five = 0.6;

// 0 where the repeat lacks the metric.
double cost_of(const Repeat& repeat, ComparedMetric metric, bool on_device) {
  if (metric == ComparedMetric::samples_per_second) {
    return repeat.seconds / static_cast<double>(repeat.samples);
  }
  if (metric == ComparedMetric::peak_memory) {
    const PeakMemory& peak = repeat.peak_memory_bytes;
    return static_cast<double>((on_device ? peak.device : peak.host).value_or(0));
  }
  const auto found = repeat.metrics.find(name_of(metric));
  return found != repeat.metrics.end() ? found->second : 0;
}

std::optional<Estimate> log_cost(const CaseResult& result, ComparedMetric metric, bool on_device) {
  std::vector<double> logs;
  size_t lacking = 0;
  for (const Repeat& repeat : result.repeats) {
    const double cost = cost_of(repeat, metric, on_device);
    logs.push_back(cost > 0 ? std::log(cost) : std::numeric_limits<double>::infinity());
    lacking += cost > 0 ? 0 : 1;
  }
  // A repeat that never reached its target is the slowest, which is dropped with the fastest. Of
  // three that all arrived none is dropped, since the one left would show no spread.
  if (metric == ComparedMetric::seconds_to_target && lacking <= 1 && logs.size() + lacking > 3) {
    return estimate_trimmed_mean(std::move(logs));
  }
  return lacking == 0 && !logs.empty() ? std::optional(estimate_mean(logs)) : std::nullopt;
}

// The candidate last.
std::vector<Side> sides_of(const Pairing& pairing) {
  std::vector<Side> sides = pairing.baselines;
  sides.push_back(pairing.candidate);
  return sides;
}

Verdict worst_verdict(const Comparison& comparison) {
  Verdict worst = Verdict::excused;
  for (const CaseComparison& one : comparison.cases) {
    worst = std::min(worst, one.verdict);
  }
  return worst;
}

// What each side's own run said of the case.
void copy_notes(const Pairing& pairing, bool within_run, CaseComparison& one) {
  for (const Side& side : sides_of(pairing)) {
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
  for (const Side& side : sides_of(pairing)) {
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

// One for each side, the candidate last; none, with a reason, where a side lacks the metric.
std::vector<Estimate> estimates_of(const Pairing& pairing, ComparedMetric metric,
                                   CaseComparison& one) {
  const std::vector<Side> sides = sides_of(pairing);
  std::vector<Estimate> estimates;
  for (const std::optional<Estimate>& estimate : log_costs(sides, metric)) {
    if (!estimate) {
      one.reason = "its repeats in " + run_name(*sides[estimates.size()].run) + " have no " +
                   name_of(metric);
      return {};
    }
    estimates.push_back(*estimate);
  }
  return estimates;
}

std::string repeats_advice(const std::optional<int64_t>& repeats_needed, size_t baselines) {
  if (repeats_needed) {
    return "about " + counted(*repeats_needed, "repeat") + " in each run would settle it";
  }
  return "even " + counted(most_repeats, "repeat") + " would not settle it: " +
         (baselines > 1 ? "the baselines lie too far apart, or too few show how far"
                        : "the change is too near the threshold");
}

double in_metric_unit(double log_cost, ComparedMetric metric) {
  return std::exp(metric == ComparedMetric::samples_per_second ? -log_cost : log_cost);
}

// Kept finite, as JSON needs.
double relative_change(double log_ratio) {
  constexpr double largest = 700;
  return std::expm1(std::min(log_ratio, largest));
}

void judge_interval(std::span<const Estimate> estimates, const Comparison& comparison,
                    CaseComparison& one) {
  const auto baselines = estimates.first(estimates.size() - 1);
  const Estimate& candidate = estimates.back();
  const double change = difference(baselines, candidate);
  one.baseline = in_metric_unit(candidate.mean - change, comparison.options.metric);
  one.candidate = in_metric_unit(candidate.mean, comparison.options.metric);
  one.change = std::expm1(change);
  const std::optional<double> half = half_width(baselines, candidate, comparison.confidence);
  if (!half) {
    one.reason = "too few repeats to show a spread; run the default of 5, or more";
    return;
  }
  one.interval = {relative_change(change - *half), relative_change(change + *half)};
  one.detectable =
      relative_change(*half + half_width(baselines, candidate, four_in_five).value_or(0));
  // Rounding must not turn a change of exactly the threshold into one beyond it.
  const double threshold = std::log1p(comparison.options.threshold) + 1e-12;
  if (change - *half > threshold) {
    one.verdict = Verdict::slower;
  } else if (change + *half <= threshold) {
    one.verdict = change + *half < -threshold ? Verdict::faster : Verdict::pass;
  } else {
    one.repeats_needed = count_needed(baselines, candidate, comparison.confidence,
                                      std::abs(change - threshold), most_repeats);
    one.reason = repeats_advice(one.repeats_needed, baselines.size());
  }
}

// By the name of a stage of generation, an estimate of its time for a token on each side.
using StageEstimates = std::vector<std::pair<std::string, std::vector<Estimate>>>;

// Leaves out a stage that some repeat lacks, as one new token lacks decoding.
StageEstimates stage_estimates(const Pairing& pairing, ComparedMetric metric) {
  StageEstimates stages;
  if (metric != ComparedMetric::samples_per_second || !pairing.candidate.result->new_tokens) {
    return stages;
  }
  for (const auto& [name, key] :
       {std::pair{"prefill", prefill_rate_key}, {"decode", decode_rate_key}}) {
    std::vector<Estimate> estimates;
    bool whole = true;
    for (const Side& side : sides_of(pairing)) {
      std::vector<double> logs;
      for (const Repeat& repeat : side.result->repeats) {
        const auto rate = repeat.metrics.find(key);
        whole = whole && rate != repeat.metrics.end() && rate->second > 0;
        logs.push_back(whole ? -std::log(rate->second) : 0);
      }
      estimates.push_back(estimate_mean(logs));
    }
    if (whole) {
      stages.emplace_back(name, std::move(estimates));
    }
  }
  return stages;
}

// A short stage can be far slower without the step showing it, so a case is no better than its
// worst stage. Returns the stage that decided the verdict, if one did.
const CaseComparison* judge_stages(const StageEstimates& stages, const Comparison& comparison,
                                   CaseComparison& one) {
  for (const auto& [name, estimates] : stages) {
    judge_interval(estimates, comparison, one.stages.emplace_back(CaseComparison{.id = name}));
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
      one.reason = is_open
                       ? "its " + stage.id + " is not decided: " + stage.reason
                       : "its " + stage.id + " is slower, though the whole step does not show it";
    }
  }
  return deciding;
}

// An interval proves nothing where a side was disturbed, and no pass where one may compute wrongly.
void withhold_doubtful_verdict(bool strict, CaseComparison& one) {
  const bool passes = one.verdict == Verdict::pass || one.verdict == Verdict::faster;
  if (!one.disturbances.empty()) {
    one.reason = "a side was disturbed; run it again when the machine is quiet";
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

// Gives the verdicts that need no interval. Returns the estimates of the cases that need one, by
// their index.
std::map<size_t, std::vector<Estimate>> judge_without_intervals(
    const std::vector<Pairing>& pairings, Comparison& comparison) {
  const CompareOptions& options = comparison.options;
  std::map<size_t, std::vector<Estimate>> measured;
  std::string lack;
  for (const Pairing& pairing : pairings) {
    for (const Side& baseline : pairing.baselines) {
      if (baseline.result != nullptr && pairing.candidate.result != nullptr) {
        require_alike(baseline, pairing.candidate, options);
      }
    }
    CaseComparison& one = comparison.cases.emplace_back(CaseComparison{.id = pairing.id});
    copy_notes(pairing, !comparison.across.empty(), one);
    if (judge_failure(pairing, options.allow_unsupported, one)) {
      continue;
    }
    std::vector<Estimate> estimates = estimates_of(pairing, options.metric, one);
    if (estimates.empty()) {
      lack = in_quotes(one.id) + ": " + one.reason;
    } else if (pairing.baselines.empty()) {
      one.candidate = in_metric_unit(estimates.back().mean, options.metric);
      one.verdict = pairing.is_reference ? Verdict::reference : Verdict::inconclusive;
      one.reason = pairing.is_reference ? "" : "it has no sibling to be held against";
    } else {
      measured[comparison.cases.size() - 1] = std::move(estimates);
    }
  }
  // A case that missed its target is no misuse of the metric, so its exit code stands.
  if (measured.empty() && !lack.empty() && worst_verdict(comparison) > Verdict::slower) {
    throw Refusal(printable(
        "no case can be compared by this metric; " + lack +
        (options.metric == ComparedMetric::seconds_to_target ? "; set measure.until" : "")));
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

std::vector<std::optional<Estimate>> log_costs(std::span<const Side> sides, ComparedMetric metric) {
  // Memory is that of the device where every side has one.
  const bool on_device = std::ranges::all_of(sides, [](const Side& side) {
    return !side.is_ok() || side.result->peak_memory_bytes.device.value_or(0) > 0;
  });
  std::vector<std::optional<Estimate>> costs;
  for (const Side& side : sides) {
    costs.push_back(side.is_ok() ? log_cost(*side.result, metric, on_device) : std::nullopt);
  }
  return costs;
}

void judge(const std::vector<Pairing>& pairings, Comparison& comparison) {
  const CompareOptions& options = comparison.options;
  const auto measured = judge_without_intervals(pairings, comparison);
  std::map<size_t, StageEstimates> stages;
  size_t intervals = 0;
  for (const auto& [index, estimates] : measured) {
    stages[index] = stage_estimates(pairings[index], options.metric);
    intervals += 1 + stages[index].size();
  }
  // Bonferroni's correction.
  comparison.confidence =
      1 - false_alarm_rate / static_cast<double>(std::max<size_t>(intervals, 1));
  for (const auto& [index, estimates] : measured) {
    CaseComparison& one = comparison.cases[index];
    judge_interval(estimates, comparison, one);
    const CaseComparison* deciding = judge_stages(stages[index], comparison, one);
    withhold_doubtful_verdict(options.strict, one);
    if (!options.varied.contains(Condition::dataset)) {
      note_missing_fingerprints(pairings[index], one);
    }
    one.implementations_changed = implementations_changed(pairings[index]);
    if (one.verdict == Verdict::slower && options.metric != ComparedMetric::peak_memory) {
      one.slowdown = explain_slowdown(pairings[index], deciding);
    }
  }
}

int exit_code_of(Verdict verdict, const CompareOptions& options) {
  switch (verdict) {
    case Verdict::failed:
    case Verdict::missing: return 3;
    case Verdict::slower: return 1;
    case Verdict::inconclusive: return options.allow_inconclusive ? 0 : 4;
    default: return 0;
  }
}

int exit_code_of(const Comparison& comparison) {
  return exit_code_of(worst_verdict(comparison), comparison.options);
}

}  // namespace plugbench
