// The conversions between plugbench's formats and those of other tools.
#pragma once

#include "core/host/experiment/catalog.hpp"
#include "core/host/results/results.hpp"

namespace plugbench {

struct Converted {
  std::string text;
  std::vector<std::string> notes;  // printable lines, on whatever did not carry over
};

// For imports, `text` is the content of `file`, as read_text_file gives it. Values are checked
// against the options of the catalog's components.
bool is_dlbench_config(const std::filesystem::path& file, const std::string& text);
// The notes name each row that is left out. Throws Refusal for a malformed file, for a bad value,
// and where no row can run.
Converted import_dlbench_config(const std::filesystem::path& file, const std::string& text,
                                const Catalog& catalog);
// Throws Refusal for a bad value, and for a network that plugbench cannot build as it is described.
Converted import_tcnn_config(const std::filesystem::path& file, const std::string& text,
                             const Catalog& catalog);

// Checks another tool's text against one of our options. `name` is what a refusal calls it.
Value read_imported_value(const Place& place, const std::string& text, const OptionSchema& schema,
                          const std::string& name);
// Spells a value for an experiment file that other tools may read too.
std::string yaml_value(const Value& value);

// The lines that dlbench's scripts read from a log: a comment with the id, `average_batch_time`
// and `epoch_info`. The text is empty for a case with no rate.
Converted export_dlbench_log(const CaseResult& result);
// The JSON that tiny-cuda-nn's image benchmark writes, where each case fills exactly one
// throughput. The notes name those that have no rate to give.
Converted export_tcnn_results(const Results& results);

// One metric of each case, as github-action-benchmark's custom tools read it. Throws Refusal for a
// metric that no case has. The text of both is empty where no case has a figure.
Converted export_github_benchmark(const Results& results, const std::string& metric_name);
// Every metric that has a direction, in version 0 or 1 of the Bencher Metric Format.
Converted export_bencher(const Results& results, int version);

// Whether a file holds such an export.
bool is_github_benchmark_export(std::string_view content);
bool is_bencher_export(std::string_view content);
bool is_dlbench_export(std::string_view content);
bool is_tcnn_export(std::string_view content);

}  // namespace plugbench
