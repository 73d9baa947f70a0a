// What each file in parsers/ defines, for libFuzzer and for the replay of its seeds.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/temporary_folder.hpp"

namespace fuzz {

// Inputs that the parser accepts.
std::vector<std::string> seeds();

// False when the parser refuses the input with its own error. Any exception is a finding.
bool accepts(std::string_view input);

// What one input may cost. A harness defines this only if it needs more than the usual.
struct Allowance {
  double cpu_seconds = 5;
  int64_t heap_bytes = int64_t{16} << 20U;  // beside those for each byte of the input
};
Allowance allowance();

inline void require(bool holds, const std::string& broken_promise) {
  if (!holds) {
    throw std::logic_error(broken_promise);
  }
}

// One for the whole process.
inline testing::TemporaryFolder& folder() {
  static testing::TemporaryFolder only;
  return only;
}

// Whether `parse` ends without an Error, which must begin with a path in the folder.
template <class Error, class Parse>
bool passes(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const Error& error) {
    const std::string message = error.what();
    require(message.starts_with(folder().path().native()), "it names no file: " + message);
    return false;
  }
}

}  // namespace fuzz
