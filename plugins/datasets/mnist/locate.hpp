// Finds a split's two files, however a download left them.
#pragma once

#include <cstdint>
#include <filesystem>

namespace mnist {

struct SplitFiles {
  std::filesystem::path images;
  std::filesystem::path labels;
};

// Both come from one folder. Throws pb::NotFound when there is neither, and pb::Error for just one.
SplitFiles locate(const std::filesystem::path& root, int32_t split);

}  // namespace mnist
