// The cases that are compared with one another, and the steps that each such pairing goes through.
#pragma once

#include <algorithm>
#include <span>

#include "core/tools/compare/comparison.hpp"

namespace plugbench {

// A case and the run that it is from.
struct Side {
  const Results* run = nullptr;
  const CaseResult* result = nullptr;  // null where that run lacks the case

  [[nodiscard]] bool is_ok() const { return result != nullptr && result->status == Status::ok; }
};

struct Pairing {
  std::string id;
  std::vector<Side> baselines;  // none for the reference along a key, or a case that has none
  Side candidate;
  bool is_reference = false;
  std::optional<Rounds> rounds;

  // The candidate last.
  [[nodiscard]] std::vector<Side> sides() const {
    std::vector<Side> all = baselines;
    all.push_back(candidate);
    return all;
  }
  [[nodiscard]] std::vector<const CaseResult*> cases() const {
    std::vector<const CaseResult*> all;
    std::ranges::transform(sides(), std::back_inserter(all), &Side::result);
    return all;
  }
};

// The folder of a results.json, or else the file.
inline std::string run_name(const Results& run) {
  const bool in_folder = run.file.filename() == "results.json" && run.file.has_parent_path();
  return (in_folder ? run.file.parent_path() : run.file).string();
}

// Empty where the key is absent.
inline std::string value_in(const Properties& values, const std::string& key) {
  const auto found = values.find(key);
  return found != values.end() ? found->second : "";
}

// What may be compared at all: comparable.cpp.

// The condition that a key of an experiment sets, if any.
std::optional<Condition> condition_of(const std::string& key);
// The first thing that makes two cases different work, in words; empty where there is none.
std::string work_difference(const CaseResult& one, const CaseResult& other,
                            const std::string& metric);
// Throws Refusal where two cases did different work, or differ in a condition that is not varied.
void require_alike(const Side& first, const Side& second, const CompareOptions& options);
// Throws Refusal where two runs have no case in common.
void require_common_case(const Results& baseline, const Results& candidate,
                         const std::string& metric);
// Throws Refusal for a run from --quick, or one whose cases cannot be told apart.
void require_comparable(const Results& run);

// The statistics: verdict.cpp.

// In generation, the rates of tokens that are judged beside the rate of samples, by their stage.
std::vector<std::pair<std::string, Metric>> stages_of(const CaseResult& result,
                                                      const Metric& metric);
// What a rise in the logarithm of a cost is as a share. It is kept finite, as JSON needs.
double relative_change(double log_ratio);
// Sets the cases, one for each pairing, and the confidence. Throws Refusal where two sides are not
// alike, or no case that is ok has the metric.
void judge(const std::vector<Pairing>& pairings, Comparison& comparison);

// The layers behind a change: layers.cpp. There must be a baseline, and every side must be ok.

// Both use the last baseline's kernels. Times also come from any other that ran the same ones.
// A stage of generation, if one is given, stands in for the step.
Slowdown explain_slowdown(const Pairing& pairing, const CaseComparison* stage = nullptr);
std::vector<LayerChange> implementations_changed(const Pairing& pairing);

// What differs besides the times: differences.cpp.

// The machine, the variables, the plugins and the libraries that were loaded.
std::vector<Difference> environment_differences(std::span<const Results> baselines,
                                                const Results& candidate);
// The device and the config. A difference that several cases share is listed once.
std::vector<Difference> case_differences(const std::vector<Pairing>& pairings);

}  // namespace plugbench
