// `plugbench compare`: tells whether stored runs differ by more than their noise.
// docs/method/comparison.md gives the method.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace plugbench {

inline constexpr const char* sample_rate_key = "samples_per_second";
inline constexpr const char* peak_memory_key = "peak_memory";

// What both sides must share, unless the user says that it is the thing being compared. Only a
// trend asks for one host.
enum class Condition { device, precision, dataset, pipeline_mode, host };

struct CompareOptions {
  double threshold = 0.03;          // the rise in time or memory that counts, as a fraction
  double quality_threshold = 0.02;  // the same for a loss of quality
  std::string metric = sample_rate_key;
  std::set<Condition> varied;
  bool strict = false;  // only a case that is verified on both sides can pass
  bool allow_unsupported = false;
  bool allow_inconclusive = false;
  bool allow_worse = false;  // quality is shown, but decides nothing
  // An A/A test: the text adds the smallest change that this machine can detect.
  bool identical_sides = false;
  // Files to write as well.
  std::optional<std::filesystem::path> json;
  std::optional<std::filesystem::path> junit;
  std::optional<std::filesystem::path> markdown;
  std::optional<std::filesystem::path> html;
};

// The values of a threshold and of --vary. Each throws Refusal.
double parse_threshold(const std::string& option, const std::string& typed);
Condition parse_condition(const std::string& typed);
// Only results can tell whether a plugin has a metric of this name.
std::string parse_metric(const std::string& typed);

// Both take folders or results.json files, print the comparison, write the files that the options
// name and return the exit code. They throw Refusal for results that are missing, damaged, from
// --quick, of different work or of different conditions.
int compare_with_baselines(const std::vector<std::filesystem::path>& baselines,
                           const std::filesystem::path& candidate, const CompareOptions& options);
// Compares one run's cases with each other along a swept key.
int compare_across(const std::filesystem::path& folder, const std::string& key,
                   const CompareOptions& options);

}  // namespace plugbench
