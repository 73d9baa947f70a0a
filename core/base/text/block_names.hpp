// Dotted names that hold the number of a repeated block, such as "h.11.mlp".
#pragma once

#include "core/base/text/units.hpp"

namespace plugbench {

// With a star for the first part that is a number. A number at the end is a layer's, not a block's.
inline std::string without_block_number(std::string name) {
  for (size_t start = 0, dot = 0; (dot = name.find('.', start)) != std::string::npos;
       start = dot + 1) {
    if (dot > start && name.find_first_not_of("0123456789", start) == dot) {
      return name.replace(start, dot - start, "*");
    }
  }
  return name;
}

// For several together: "h.*.mlp (12 blocks)".
inline std::string name_of_blocks(const std::string& name, int64_t count) {
  return without_block_number(name) + " (" + counted(count, "block") + ")";
}

}  // namespace plugbench
