#include "core/compare/compare.hpp"

#include <tuple>

#include "core/compare/pairing.hpp"
#include "core/compare/views.hpp"
#include "core/report/output_file.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

CompareOutcome publish(const Comparison& comparison, const std::vector<StoredResults>& sources) {
  const CompareOptions& options = comparison.options;
  std::vector<std::pair<OutputFile, std::string>> files;
  for (const auto& [option, file, view] :
       {std::tuple("--json", options.json, &comparison_json),
        std::tuple("--junit", options.junit, &comparison_junit),
        std::tuple("--markdown", options.markdown, &comparison_markdown)}) {
    if (file) {
      files.emplace_back(OutputFile(option, *file, sources), view(comparison));
      std::error_code ignored;  // writing reports whatever is in the way
      fs::create_directories(file->parent_path(), ignored);
    }
  }
  for (const auto& [file, text] : files) {
    file.write(text);
  }
  return {comparison_text(comparison), exit_code_of(comparison)};
}

bool is_same_run(const StoredResults& one, const StoredResults& other) {
  std::error_code ignored;
  return fs::equivalent(one.file, other.file, ignored);
}

}  // namespace

CompareOutcome compare_folders(const std::vector<fs::path>& baselines, const fs::path& candidate,
                               const CompareOptions& options) {
  StoredResults newest = read_results(candidate);
  std::vector<StoredResults> runs;
  std::vector<std::string> notes;
  // A pattern such as runs/* easily names a run twice, which would hide the spread between runs.
  for (const fs::path& folder : baselines) {
    StoredResults run = read_results(folder);
    const bool is_all_there_is = runs.empty() && &folder == &baselines.back();
    if (std::ranges::any_of(runs, [&](const auto& other) { return is_same_run(run, other); }) ||
        (is_same_run(run, newest) && !is_all_there_is)) {
      notes.push_back(name_of(run) + " was named twice, and counts once");
    } else {
      runs.push_back(std::move(run));
    }
  }
  if (runs.size() == 1 && is_same_run(runs.front(), newest)) {
    notes = {"this compares a run with itself"};
  }
  Comparison comparison = compare_runs(runs, newest, options);
  comparison.notes.insert(comparison.notes.end(), notes.begin(), notes.end());
  runs.push_back(std::move(newest));
  return publish(comparison, runs);
}

CompareOutcome compare_across(const fs::path& folder, const std::string& key,
                              const CompareOptions& options) {
  std::vector<StoredResults> runs;
  runs.push_back(read_results(folder));
  return publish(compare_siblings(runs.front(), key, options), runs);
}

}  // namespace plugbench
