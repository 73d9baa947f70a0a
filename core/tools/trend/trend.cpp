#include "core/tools/trend/trend.hpp"

#include "core/base/system/process/console.hpp"
#include "core/tools/trend/runs.hpp"
#include "core/tools/trend/views.hpp"

namespace plugbench::trend {

int run_trend(const std::vector<std::filesystem::path>& folders, const CompareOptions& options,
              const std::optional<std::filesystem::path>& out) {
  std::vector<OutputFile> files;
  std::vector<std::string (*)(const Trend&)> views;
  const auto add = [&](const char* option, const auto& file, const char* name, Recognizer is_own,
                       auto view) {
    if (file || out) {
      files.emplace_back(file ? option : "--out", file.value_or(out.value_or("") / name), is_own,
                         Folders::made);
      views.push_back(view);
    }
  };
  add("--json", options.json, "trend.json", is_trend_json, trend_json);
  add("--markdown", options.markdown, "trend.md", is_signed_markdown, trend_markdown);
  add("--html", options.html, "trend.html", is_trend_html, trend_html);
  require_distinct(files);

  std::vector<Results> runs;
  runs.reserve(folders.size());
  for (const std::filesystem::path& folder : folders) {
    runs.push_back(read_run(folder, options.metric));
  }
  const Trend trend = judge_trend(std::move(runs), options);
  print_result(trend_text(trend));
  for (size_t i = 0; i < files.size(); ++i) {
    files[i].write(views[i](trend));
  }
  return exit_code_of(trend);
}

}  // namespace plugbench::trend
