// Not every cuDNN plans without a GPU.
#pragma once

#include <cstdio>

#include "tests/gpu/libraries/cudnn_double.hpp"

namespace testing {

inline bool must_skip() {
  if (!doubles::cudnn_refusal().empty()) {
    std::printf("SKIPPED: %s\n", doubles::cudnn_refusal().c_str());
  }
  return !doubles::cudnn_refusal().empty();
}

}  // namespace testing
