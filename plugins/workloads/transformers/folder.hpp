// Finds a model's files from what a user names: its folder, a file in that, or its name on the hub.
#pragma once

#include <filesystem>
#include <string>

namespace transformers {

// Whether `plugbench run PATH` means such a model, be it usable or not.
bool names_model(const std::string& path);

// These throw pb::Error, which says how to get or convert what is not there.
std::filesystem::path find_config(const std::string& path);
std::filesystem::path find_weights(const std::string& path);

}  // namespace transformers
