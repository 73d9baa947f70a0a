// The parts of a comparison's page that a trend's page has too.
#pragma once

#include "core/tools/compare/wording.hpp"
#include "core/tools/views/page.hpp"

namespace plugbench {

// The class of the style sheet for a verdict.
const char* colour_of(Verdict verdict);
Html badge_html(Verdict verdict);
Html answer_html(Verdict worst, const std::string& headline, const wording::Lines& sentences);
// Each heading with its lines.
Html sections_html(const std::vector<std::pair<std::string, wording::Lines>>& sections);

}  // namespace plugbench
