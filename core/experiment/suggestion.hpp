// The end of a message about a name that is not known.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plugbench {

// "; did you mean 'x'?" where one of the known names is close, else "; choose from a, b, c".
// Empty where no name is known. A dotted name is also close to its last part.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

std::string lower_case(std::string_view text);

// As in "a, b, c".
std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace plugbench
