// Finds the files of a set of tensors that was saved in shards.
#pragma once

#include <filesystem>
#include <vector>

namespace safetensors {

// The files that an index names, in the order of their numbers. All are below the index's folder.
std::vector<std::filesystem::path> files_of_index(const std::filesystem::path& index);

// The files that a path stands for, in the order of their numbers: those that a `*.json` index
// names, those of a folder (by its index, if it has one), or else the file itself. Refuses a folder
// that mixes sets of shards or lacks one.
std::vector<std::filesystem::path> list_shards(const std::filesystem::path& path);

// The same, but a file named like `model-00001-of-00003.safetensors` stands for all three.
std::vector<std::filesystem::path> list_all_shards(const std::filesystem::path& path);

}  // namespace safetensors
