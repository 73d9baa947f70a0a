// What a comparison found, how to make one, and its views.
#pragma once

#include <array>

#include "core/base/system/files/output_file.hpp"
#include "core/tools/compare/contrast.hpp"

namespace plugbench {

// The worst first.
BOOST_DEFINE_ENUM_CLASS(Verdict, failed, missing, slower, worse, inconclusive, faster, pass,
                        reference, excused)

// Something other than the times that differs. A side without the key has empty text.
struct Difference {
  std::string area;  // environment, plugin, library, device or config
  std::string key;
  std::string baseline;
  std::string candidate;
  std::vector<std::string> cases;  // empty where it holds for all

  auto operator<=>(const Difference&) const = default;
};

// The kernels of one layer and pass, with any that one side fused into them.
struct LayerChange {
  std::string name;
  std::string pass;
  std::vector<std::string> fused_with;
  std::string baseline_implementation;  // empty where that side has no such kernel
  std::string candidate_implementation;
  double baseline_seconds = 0;
  double candidate_seconds = 0;

  [[nodiscard]] double added_seconds() const { return candidate_seconds - baseline_seconds; }
};

// Where a step's added time went.
struct Slowdown {
  double step_added_seconds = 0;
  std::optional<double> layers_added_seconds;  // none unless both sides have the layers' times
  std::vector<LayerChange> layers;             // the most added time first
  std::string stage;  // of generation, where all this is about that part of the step alone
};

struct CaseComparison {
  std::string id;
  Verdict verdict = Verdict::inconclusive;
  std::string reason;
  // In the metric's unit.
  std::optional<double> baseline;
  std::optional<double> candidate;
  // Fractions by which time or memory rose: 0.1 is 10% slower.
  std::optional<double> change;
  std::optional<std::array<double, 2>> interval;
  double threshold = 0;              // that `change` is held against
  std::optional<double> detectable;  // a change this large is detected four times in five
  std::optional<int64_t> repeats_needed;
  bool more_could_settle = false;  // it is inconclusive for want of undisturbed repeats
  std::optional<Rounds> rounds;
  std::vector<std::string> outlying_baselines;
  std::optional<Slowdown> slowdown;  // where it is slower, in time
  std::vector<LayerChange> implementations_changed;
  // In generation, judged by their rates of tokens. Their ids are "prefill" and "decode".
  std::vector<CaseComparison> stages;
  // Their ids are the metrics' names, and a `change` above 0 is for the worse.
  std::vector<CaseComparison> quality;
  // None for a side that is absent or not ok. With several baselines, whether all were.
  std::optional<bool> baseline_verified;
  std::optional<bool> candidate_verified;
  // Each line starts with the name of its side.
  std::vector<std::string> unchecked;
  std::vector<std::string> notes;
  std::vector<std::string> disturbances;  // also among the notes
  // Along a swept key only.
  std::string against;   // the id of the reference
  std::string identity;  // its value of the key, and which GPU that is
};

struct Comparison {
  CompareOptions options;
  Metric metric;
  std::vector<std::string> baselines;  // none along a swept key
  std::string candidate;
  std::string across;
  double confidence = 0;  // of each interval
  std::vector<CaseComparison> cases;
  std::vector<Difference> differences;
  std::vector<std::string> warnings;
};

// Both throw Refusal. `rounds` is for one baseline that ran by turns with the candidate, and has an
// entry for each of their cases.
Comparison compare_runs(std::span<const Results> baselines, const Results& candidate,
                        const CompareOptions& options, std::span<const Rounds> rounds = {});
Comparison compare_within_run(const Results& run, const std::string& key,
                              const CompareOptions& options);

// What a case alone would make the command exit with, and what the worst of them does.
int exit_code_of(Verdict verdict, const CompareOptions& options);
int exit_code_of(const Comparison& comparison);

// For a terminal, a pull request, a CI system's test page, a script and a browser.
std::string comparison_text(const Comparison& comparison);
std::string comparison_markdown(const Comparison& comparison);
std::string comparison_junit(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);
std::string comparison_html(const Comparison& comparison);
Json differences_json(const std::vector<Difference>& differences);

// Whether a file holds that view.
bool is_comparison_junit(std::string_view content);
bool is_comparison_json(std::string_view content);
bool is_comparison_html(std::string_view content);

// Where a comparison goes: to the terminal, and to the files that the options name.
class ComparisonOutput {
 public:
  // Throws Refusal for a file that could not be written, so make this before any long work.
  explicit ComparisonOutput(const CompareOptions& options);

  [[nodiscard]] const std::vector<OutputFile>& files() const { return files_; }
  // Returns the exit code.
  [[nodiscard]] int publish(const Comparison& comparison) const;

 private:
  std::vector<OutputFile> files_;
  std::vector<std::string (*)(const Comparison&)> views_;
};

}  // namespace plugbench
