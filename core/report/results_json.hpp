// The text of results.json, which docs/results.md defines. It is made in parts, so that a long run
// renders only the case that changed.
#pragma once

#include <string>
#include <vector>

#include "core/report/results.hpp"

namespace plugbench {

std::string case_text(const CaseResult& result, const Machine& machine);
// `cases` holds the case_text of each of results.cases.
std::string results_text(const Results& results, const std::vector<std::string>& cases);

// One line: every key of the case, resolved.
std::string config_text(const Case& config);

}  // namespace plugbench
