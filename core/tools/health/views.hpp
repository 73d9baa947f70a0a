// Findings that have been judged, for a terminal, a CI system and a browser.
#pragma once

#include "core/tools/health/findings.hpp"

namespace plugbench::health {

// The summary comes last, on one line.
std::string findings_text(const Findings& findings);
std::string findings_junit(const Findings& findings);
std::string findings_html(const Findings& findings);

}  // namespace plugbench::health
