// The words that the verdicts and all the views share.
#pragma once

#include "core/tools/health/findings.hpp"

namespace plugbench::health {

// As in "245.1 GFLOP/s", or empty.
std::string value_text(std::optional<double> value, const std::string& unit);
// As in "matmul bf16".
std::string check_text(const Check& check);
// The GPU, socket, link or node, as in "GPU cuda:1 of node7".
std::string part_text(const Check& check, const Findings& findings);
// The part, the check and the first line of its reason.
std::string finding_text(const Check& check, const Findings& findings);
// The verdict and the parts behind it, on one line.
std::string summary_of(const Findings& findings);

}  // namespace plugbench::health
