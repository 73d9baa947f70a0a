// A broken rule of CUDA. The runtime's entry points turn it into the sticky error.
#pragma once

#include <stdexcept>

namespace emulator {

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) {
    throw Violation(otherwise);
  }
}

}  // namespace emulator
