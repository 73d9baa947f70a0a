// Runs that never happened, with the times that a test wants.
#pragma once

#include <doctest/doctest.h>

#include "core/compare/pairing.hpp"

namespace testing {

using namespace plugbench;

// A repeat for each time, of one step.
inline StoredCase timed_case(const std::string& id, const std::vector<double>& seconds) {
  StoredCase stored{.id = id, .status = "ok", .model = "net", .batch_size = 8};
  for (const double time : seconds) {
    stored.repeats.push_back({.steps = 1, .samples = 8, .seconds = time});
  }
  return stored;
}

inline StoredResults run_of(std::vector<StoredCase> cases) {
  return {.file = "run/results.json", .cases = std::move(cases)};
}

inline CaseComparison compared(const StoredCase& baseline, const StoredCase& candidate,
                               const CompareOptions& options = {}) {
  return compare_runs({run_of({baseline})}, run_of({candidate}), options).cases.at(0);
}

inline std::array<double, 2> interval_of(const CaseComparison& one) {
  REQUIRE(one.interval.has_value());
  return one.interval.value_or(std::array<double, 2>{});
}

}  // namespace testing
