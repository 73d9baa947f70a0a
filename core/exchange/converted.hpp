// What becomes of a file on its way between plugbench's formats and another tool's.
#pragma once

#include <string>
#include <vector>

namespace plugbench {

struct Converted {
  std::string text;
  std::vector<std::string> notes;  // printable lines, on whatever did not carry over
};

}  // namespace plugbench
