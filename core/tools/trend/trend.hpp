// `plugbench trend`: tells whether, and since which run, each case of many runs has got worse.
#pragma once

#include "core/tools/compare/comparison.hpp"
#include "core/tools/trend/history.hpp"

namespace plugbench::trend {

// A shift, among the runs of the trend. Its change is a share, as in a comparison.
struct Change {
  size_t first = 0;
  size_t last = 0;
  bool is_step = true;
  double change = 0;
  // What differs between these two runs, which lie on either side of it.
  std::array<size_t, 2> between{};
  std::vector<Difference> differences;
  std::optional<Slowdown> slowdown;
};

struct Point {
  size_t run = 0;
  double value = 0;  // both in the metric's unit
  double level = 0;
  bool is_outlier = false;
};

// One metric of one case over the runs.
struct Course {
  Metric metric;
  double threshold = 0;
  Verdict verdict = Verdict::inconclusive;
  std::string reason;
  std::optional<double> before;  // these three in the metric's unit
  std::optional<double> now;
  std::optional<double> limit;  // `before`, worse by the threshold
  std::optional<double> change;
  std::optional<std::array<double, 2>> interval;
  std::vector<Change> changes;
  std::optional<size_t> cause;  // the one of those that took it beyond the threshold
  std::vector<Point> points;
};

struct CaseTrend {
  std::string id;
  Verdict verdict = Verdict::inconclusive;
  std::string reason;
  // The compared metric, then the stages of generation, then quality. There is always the first.
  std::vector<Course> courses;
  size_t deciding = 0;
  std::vector<std::string> notes;
};

struct RunLabel {
  std::string name;
  std::string started;
};

struct Trend {
  CompareOptions options;
  std::vector<RunLabel> runs;  // by their start
  std::vector<CaseTrend> cases;
  std::vector<std::string> warnings;
};

// Takes the runs in any order. Throws Refusal for runs of other work, conditions or machines.
Trend judge_trend(std::vector<Results> runs, const CompareOptions& options);
int exit_code_of(const Trend& trend);

// Takes folders or results.json files, prints the trend, writes the files that the options name and
// all three views into `out`, and returns the exit code. Throws Refusal.
int run_trend(const std::vector<std::filesystem::path>& folders, const CompareOptions& options,
              const std::optional<std::filesystem::path>& out);

}  // namespace plugbench::trend
