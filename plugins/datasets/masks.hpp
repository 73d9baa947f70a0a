// A model lists its inputs by name, and only the name tells that one of them is a mask.
#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>

namespace masks {

// `word` is in lower case.
inline bool mentions(std::string_view name, std::string_view word) {
  const auto same = [](unsigned char given, char wanted) { return std::tolower(given) == wanted; };
  return std::search(name.begin(), name.end(), word.begin(), word.end(), same) != name.end();
}

inline bool is_mask(std::string_view name) {
  return mentions(name, "mask");
}

// The value that hides nothing. PyTorch's `key_padding_mask` marks the places that are left out,
// and most others mark those that count.
inline int open_value(std::string_view name) {
  return mentions(name, "key_padding_mask") ? 0 : 1;
}

}  // namespace masks
