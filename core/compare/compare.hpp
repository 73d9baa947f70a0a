// Compares stored runs. docs/comparing.md gives the method.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace plugbench {

enum class ComparedMetric { samples_per_second, seconds_to_target, peak_memory };

struct CompareOptions {
  double threshold = 0.03;  // the rise in time or memory that counts, as a share
  ComparedMetric metric = ComparedMetric::samples_per_second;
  bool strict = false;
  bool allow_unsupported = false;
  // An A/A test: the text adds the smallest change that this machine can detect.
  bool identical_sides = false;
  // The new side was meant to load other plugins or libraries: the text warns if it did not.
  bool other_files_expected = false;
  // Files to write besides.
  std::optional<std::filesystem::path> json;
  std::optional<std::filesystem::path> junit;
  std::optional<std::filesystem::path> markdown;
};

struct CompareOutcome {
  std::string text;  // for standard output
  int exit_code = 0;
};

// Both take folders or results.json files. They throw Refusal for results that are missing,
// damaged, from --quick or of different work.
CompareOutcome compare_folders(const std::vector<std::filesystem::path>& baselines,
                               const std::filesystem::path& candidate,
                               const CompareOptions& options);
// Sets one run's cases against each other along a swept key.
CompareOutcome compare_across(const std::filesystem::path& folder, const std::string& key,
                              const CompareOptions& options);

}  // namespace plugbench
