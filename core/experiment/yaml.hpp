// From YAML text to a tree, within limits that hold however the text is written.
#pragma once

#include <string>

#include "core/experiment/node.hpp"

namespace plugbench {

// One document, or a blank node where there is none.
NodePointer parse_yaml(const std::string& text, const Place& start);

// One value, as on a command line. It is YAML where it opens with a bracket, a brace or a quote,
// and otherwise a scalar just as it stands, so that a path may hold `#` or `: `.
NodePointer parse_value(const std::string& text, const Place& place);

}  // namespace plugbench
