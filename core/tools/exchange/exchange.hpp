// `plugbench import` and `plugbench export`: other tools' configs in, and results out in their
// formats. Whatever does not carry over is named on standard error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/host/plugin/registry.hpp"

namespace plugbench {

// Prints the experiment file for a config of dlbench or tiny-cuda-nn. Throws Refusal.
void import_config(const std::filesystem::path& file, const Search& search);

struct ExportOptions {
  std::filesystem::path results;  // a run's folder, or its results.json
  std::string format;             // an unknown one is refused
  std::optional<std::filesystem::path> to;
  std::optional<std::string> metric;  // for github-benchmark
};

// Prints the export, or else the names of the files where it writes one for each case. Throws
// Refusal, or std::runtime_error if no case has anything to export.
void export_results(const ExportOptions& options);

}  // namespace plugbench
