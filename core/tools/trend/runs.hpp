// The runs of a trend: reads them, puts them in order, and refuses those that do not belong
// together.
#pragma once

#include "core/tools/compare/pairing.hpp"

namespace plugbench::trend {

// Keeps only what a trend needs of a run, since there may be thousands.
Results read_run(const std::filesystem::path& folder, const std::string& metric);

// Sorts them by their start, and drops copies. Returns a warning for each copy. Throws Refusal for
// a run that has no start, is from --quick, or is from another machine than the newest.
std::vector<std::string> put_in_order(std::vector<Results>& runs, const CompareOptions& options);

}  // namespace plugbench::trend
