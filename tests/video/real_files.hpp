// Twelve of UCF101's videos and its first split, where they are at hand.
#pragma once

#include <cstdio>
#include <filesystem>

namespace testing {

inline constexpr const char* real_ucf101 = PLUGBENCH_SOURCE_DIR "/../shared/data/ucf101";

inline bool lacks_real_files() {
  if (std::filesystem::exists(real_ucf101)) {
    return false;
  }
  std::printf("SKIPPED: %s is absent\n", real_ucf101);
  return true;
}

}  // namespace testing
