// Reads back the results.json of an earlier run.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace plugbench {

// The layout of results.json that this version writes, and the newest that it reads.
inline constexpr int results_format = 1;

struct StoredCase {
  std::string id;
  std::string status;
  std::map<std::string, std::string> config;  // by dotted key, as text; a null has no entry
  std::string model;
  int64_t batch_size = 0;
  bool trains = false;
  std::optional<double> samples_per_second;  // exactly where the status is ok
  // Where it is ok: the times that the repeats list, one repeat after another, and all their steps.
  std::vector<double> step_seconds;
  int64_t steps = 0;
};

struct StoredResults {
  std::filesystem::path file;
  bool quick = false;
  std::vector<StoredCase> cases;
};

// Takes a run's folder, or the file itself. Throws Refusal, naming the file, where it is missing,
// damaged or of a newer format.
StoredResults read_results(const std::filesystem::path& path);

}  // namespace plugbench
