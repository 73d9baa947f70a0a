// Results as text for a terminal.
#pragma once

#include <filesystem>
#include <string>

#include "core/report/results.hpp"

namespace plugbench {

// A row for each case, then the failures and the notes.
std::string results_table(const Results& results);
// The failures and the notes alone.
std::string remarks_text(const Results& results);
// The table of cases that were only planned, after each one's resolved keys.
std::string plan_table(const Results& results);
// For each case: the implementation of each layer, and the times of set-up and loading.
std::string details_text(const Results& results);
// Where to find what the cases made, such as pictures and weights. `folder` is the run's.
std::string artifacts_text(const Results& results, const std::filesystem::path& folder);

}  // namespace plugbench
