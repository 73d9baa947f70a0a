// Finds the splits, the classes and the pictures under a root folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace image_folder {

// Each holds a folder for each class, except for a test folder that was never sorted into them.
struct SplitFolders {
  std::optional<std::filesystem::path> train;  // the root itself where it has no splits
  std::optional<std::filesystem::path> test;
};

// These throw pb::Error for a folder that cannot be read, and all leave out what is hidden.
// This one throws pb::NotFound for a root that is not there.
SplitFolders find_splits(const std::filesystem::path& root);
// The names of the folders in `folder`, in byte order.
std::vector<std::string> class_names(const std::filesystem::path& folder);
// The pictures at any depth, relative to `folder` and in byte order.
std::vector<std::string> picture_names(const std::filesystem::path& folder);

}  // namespace image_folder
