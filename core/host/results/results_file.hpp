// Writes results.json. core/tools/read_results reads it.
#pragma once

#include "core/host/results/results.hpp"

namespace plugbench {

// The layout that this version writes, and the newest that it reads.
inline constexpr int results_format = 1;

// The members that the file does not have.
inline constexpr std::initializer_list<const char*> unstored_of_case{
    "plan", "tuned", "data_fingerprints", "settings"};
inline constexpr std::initializer_list<const char*> unstored_of_repeat{
    "step_histogram",   "verified",
    "unchecked",        "roof",
    "artifacts",        "notes",
    "loaded_libraries", "unprofiled_step_seconds",
    "token_histograms", "metric_directions"};
inline constexpr std::initializer_list<const char*> unstored_of_disturbance{
    "seconds", "replica_cpus", "crowding"};

std::string results_text(const Results& results);
std::string case_text(const CaseResult& result);  // one item of its `cases`

// With `machine` and `facts` set.
Environment environment_of(const Machine& machine);
// What CaseResult::settings holds.
Properties settings_of(const Case& config);

}  // namespace plugbench
