// A comparison for a terminal, a pull request, a CI system's test page and a script.
#pragma once

#include "core/compare/comparison.hpp"

namespace plugbench {

std::string comparison_text(const Comparison& comparison);
std::string comparison_markdown(const Comparison& comparison);
std::string comparison_junit(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);

}  // namespace plugbench
