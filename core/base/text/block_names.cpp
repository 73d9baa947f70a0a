#include "core/base/text/block_names.hpp"

#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

constexpr const char* decimal_digits = "0123456789";

// Replaces the first number that has one of `before` in front of it, and one of `after` behind it.
bool star_number(std::string& name, std::string_view before, std::string_view after) {
  for (size_t start = 0, end = 0;
       (start = name.find_first_of(decimal_digits, end)) != std::string::npos &&
       (end = name.find_first_not_of(decimal_digits, start)) != std::string::npos;) {
    if ((start == 0 || before.find(name[start - 1]) != std::string::npos) &&
        after.find(name[end]) != std::string::npos) {
      name.replace(start, end - start, "*");
      return true;
    }
  }
  return false;
}

}  // namespace

std::string without_block_number(std::string name) {
  if (!star_number(name, "./", "./")) {
    star_number(name, "_", "/");
  }
  return name;
}

std::string name_of_blocks(const std::string& name, int64_t count) {
  return without_block_number(name) + " (" + counted(count, "block") + ")";
}

std::string without_layer_count(const std::string& name) {
  // In "conv3_1" the two numbers are a place in the network.
  const size_t last = name.find_last_not_of(decimal_digits);
  const bool counts = last != std::string::npos && last > 0 && last + 1 < name.size() &&
                      name[last] == '_' &&
                      name.find_last_not_of(decimal_digits, last - 1) == last - 1;
  return (counts ? name.substr(0, last) : name) + "*";
}

}  // namespace plugbench
