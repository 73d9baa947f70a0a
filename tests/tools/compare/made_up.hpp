// Runs that never happened, with the times that a test wants.
#pragma once

#include <doctest/doctest.h>

#include "core/tools/compare/comparison.hpp"

namespace testing {

using namespace plugbench;

// A repeat for each time, of one step.
inline CaseResult timed_case(const std::string& id, const std::vector<double>& seconds) {
  CaseResult result{.config = {.id = id, .model = {"net"}, .batch_size = 8}, .status = Status::ok};
  for (const double time : seconds) {
    result.repeats.push_back({.steps = 1, .samples = 8, .seconds = time});
  }
  return result;
}

inline Results run_of(std::vector<CaseResult> cases) {
  return {.file = "run/results.json", .cases = std::move(cases)};
}

inline Comparison compare_runs(std::initializer_list<Results> baselines, const Results& candidate,
                               const CompareOptions& options) {
  return plugbench::compare_runs(std::span(baselines), candidate, options);
}

inline CaseComparison compared(const CaseResult& baseline, const CaseResult& candidate,
                               const CompareOptions& options = {}) {
  return compare_runs({run_of({baseline})}, run_of({candidate}), options).cases.at(0);
}

inline std::array<double, 2> interval_of(const CaseComparison& one) {
  REQUIRE(one.interval.has_value());
  return one.interval.value_or(std::array<double, 2>{});
}

}  // namespace testing
