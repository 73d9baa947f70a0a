// `plugbench fetch`: downloads the files that a dataset declares, or a model from a hub.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "core/host/plugin/registry.hpp"

namespace plugbench {

struct FetchRequest {
  std::string name;
  std::optional<std::string> from;          // --from: the URL of a mirror's folder, or of a hub
  std::optional<std::filesystem::path> to;  // --to: instead of the dataset's default `root`
};

struct FetchProgress {
  // A few times a second during a download, with the share of all bytes that are there, 0 to 1.
  std::function<void(double share, const std::string& text)> show;
  // Whole lines, once for each file.
  std::function<void(const std::string& lines)> print;
  int64_t total_bytes = 0;
  int64_t done_bytes = 0;  // of the files before the present one

  void show_file(int64_t bytes, const std::string& text) const;
  void finish_file(const std::string& name, int64_t bytes, const std::string& how);
};

// Returns the folder. A file gets its name only after its size and checksum are found right, and
// replaces nothing. Throws Refusal, Interrupted, and std::runtime_error if a download fails.
std::filesystem::path fetch_dataset(const FetchRequest& request, const Search& search,
                                    FetchProgress progress);

// Fills the Hugging Face cache, and returns the snapshot's folder. The revision leads there only
// once every file is whole and checked. Throws as fetch_dataset does.
std::filesystem::path fetch_model(const FetchRequest& request, const Search& search,
                                  FetchProgress progress);

// With its parents. Throws std::system_error.
void make_folder(const std::filesystem::path& folder);

}  // namespace plugbench
