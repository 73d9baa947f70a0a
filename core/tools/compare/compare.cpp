#include "core/tools/compare/compare.hpp"

#include <algorithm>

#include "core/base/system/process/console.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/tools/compare/pairing.hpp"
#include "core/tools/read_results/read_results.hpp"

namespace plugbench {

// Without the sign, 0.5 could mean half a percent or half, and a wrong guess would hide
// regressions.
double parse_threshold(const std::string& option, const std::string& typed) {
  const size_t end = typed.find_last_not_of("% ") + 1;
  const std::optional<double> percent = parse_real(std::string_view(typed).substr(0, end));
  if (!percent || *percent < 0 || (*percent > 0 && std::ranges::count(typed, '%') != 1)) {
    throw Refusal(option + " takes a percentage from 0 up, such as 3% or 0.5%, not " +
                  in_quotes(typed));
  }
  return std::abs(*percent) / 100;
}

std::string parse_metric(const std::string& typed) {
  return find_metric(lower_case(typed)) ? lower_case(typed) : typed;
}

Condition parse_condition(const std::string& typed) {
  if (const std::optional<Condition> condition = condition_of(typed)) {
    return *condition;
  }
  throw Refusal("--vary takes device, precision, dataset, pipeline.mode or host, not " +
                in_quotes(typed) + "; other settings may differ without it");
}

ComparisonOutput::ComparisonOutput(const CompareOptions& options) {
  const auto add = [&](const char* option, const auto& file, Recognizer is_own, auto view) {
    if (file) {
      files_.emplace_back(option, *file, is_own, Folders::made);
      views_.push_back(view);
    }
  };
  add("--json", options.json, is_comparison_json, comparison_json);
  add("--junit", options.junit, is_comparison_junit, comparison_junit);
  add("--markdown", options.markdown, is_signed_markdown, comparison_markdown);
  add("--html", options.html, is_comparison_html, comparison_html);
  require_distinct(files_);
}

// The terminal comes first, so that the verdict is shown even if a file cannot be written.
int ComparisonOutput::publish(const Comparison& comparison) const {
  print_result(comparison_text(comparison));
  for (size_t i = 0; i < files_.size(); ++i) {
    files_[i].write(views_[i](comparison));
  }
  return exit_code_of(comparison);
}

int compare_with_baselines(const std::vector<std::filesystem::path>& baselines,
                           const std::filesystem::path& candidate, const CompareOptions& options) {
  const ComparisonOutput output(options);
  const Results newest = read_results(candidate);
  std::vector<Results> runs;
  std::vector<std::string> warnings;
  std::error_code ignored;
  // A pattern such as runs/* easily names a run twice, which would hide the spread between runs.
  for (const std::filesystem::path& folder : baselines) {
    Results run = read_results(folder);
    const auto is_same = [&](const Results& other) {
      return equivalent(run.file, other.file, ignored);
    };
    const bool is_only_baseline = runs.empty() && &folder == &baselines.back();
    if (std::ranges::any_of(runs, is_same) || (is_same(newest) && !is_only_baseline)) {
      warnings.push_back(run_name(run) + " was named twice, and counts once");
    } else {
      runs.push_back(std::move(run));
    }
  }
  Comparison comparison = compare_runs(runs, newest, options);
  comparison.warnings = std::move(warnings);
  if (runs.size() == 1 && equivalent(runs.front().file, newest.file, ignored)) {
    comparison.warnings = {"this compares a run with itself"};
    for (CaseComparison& one : comparison.cases) {
      if (one.verdict == Verdict::pass) {
        one.verdict = Verdict::inconclusive;
        one.reason = "both sides are the same run; name an earlier one as the baseline";
      }
    }
  }
  return output.publish(comparison);
}

int compare_across(const std::filesystem::path& folder, const std::string& key,
                   const CompareOptions& options) {
  const ComparisonOutput output(options);
  return output.publish(compare_within_run(read_results(folder), key, options));
}

}  // namespace plugbench
