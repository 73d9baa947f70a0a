// Reads the process's environment.
#pragma once

#include <cstdlib>
#include <string>

namespace plugbench {

// Empty when it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace plugbench
