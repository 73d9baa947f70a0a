#include <cmath>

#include "core/base/text/refusal.hpp"
#include "tests/tools/compare/made_up.hpp"
#include "tests/tools/terminal_text.hpp"

using namespace testing;

namespace {

// Every repeat has one step in a second, and an evaluation.
CaseResult scoring(const std::string& name, const std::vector<double>& values) {
  CaseResult result = timed_case("case", std::vector<double>(values.size(), 1));
  for (size_t i = 0; i < values.size(); ++i) {
    result.repeats[i].metrics[name] = values[i];
    result.repeats[i].evaluations = {{.metrics = result.repeats[i].metrics}};
  }
  return result;
}

CaseResult steady(const std::string& name, double value) {
  return scoring(name, {value, value, value});
}

// Its loss is `floor` + 100 / update. All have the same rate.
CaseResult learning(int64_t warmup_steps, int64_t steps, double floor = 0) {
  CaseResult result = timed_case("case", {1, 1, 1});
  for (Repeat& repeat : result.repeats) {
    repeat.warmup_steps = warmup_steps;
    repeat.steps = steps;
    for (int64_t update = warmup_steps + 1; update <= warmup_steps + steps; ++update) {
      repeat.losses.push_back(floor + 100.0 / static_cast<double>(update));
    }
    repeat.metrics["loss"] = repeat.losses.back();
  }
  return result;
}

bool notes(const CaseComparison& one, const std::string& words) {
  return occurrences(joined(one.notes), words) == 1;
}

}  // namespace

TEST_CASE("a shown loss of quality fails a case that is as fast as before") {
  const CaseResult base = steady("accuracy", 0.9);
  const Comparison ruined = compare_runs({run_of({base})}, run_of({steady("accuracy", 0.1)}), {});
  CHECK(exit_code_of(ruined) == 1);
  CHECK(ruined.cases[0].verdict == Verdict::worse);
  CHECK(ruined.cases[0].reason == "its quality is worse: accuracy went from 0.9000 to 0.1000");
  for (const auto view :
       {comparison_text, comparison_markdown, comparison_junit, comparison_json, comparison_html}) {
    CHECK(occurrences(view(ruined), "accuracy went from") == 1);
  }
  CHECK(widest_line(comparison_text(ruined)) <= 80);
  CHECK(compared(base, steady("accuracy", 0.88)).verdict == Verdict::worse);
  CHECK(compared(base, steady("accuracy", 0.885)).verdict == Verdict::pass);
  CHECK(compared(base, steady("accuracy", 0.99)).verdict == Verdict::pass);
  CHECK(compared(base, steady("accuracy", 0)).verdict == Verdict::worse);
  CHECK(compared(base, steady("accuracy", 0.88), {.quality_threshold = 0.05}).verdict ==
        Verdict::pass);
  CHECK(compared(base, steady("accuracy", 0.1), {.allow_worse = true}).verdict == Verdict::pass);
  CHECK(compared(base, steady("accuracy", 0), {.metric = "accuracy"}).verdict == Verdict::worse);
  CHECK(compared(steady("train_perplexity", 20), steady("train_perplexity", 22)).verdict ==
        Verdict::worse);
  CHECK(compared(steady("psnr", 20), steady("psnr", 22)).verdict == Verdict::pass);
}

TEST_CASE("one repeat or a busy machine hides no loss of quality") {
  CHECK(compared(scoring("accuracy", {0.9}), scoring("accuracy", {0.5})).verdict == Verdict::worse);
  CaseResult disturbed = steady("accuracy", 0.5);
  disturbed.disturbances = {"other processes"};
  CHECK(compared(steady("accuracy", 0.9), disturbed).verdict == Verdict::worse);
}

TEST_CASE("noisy quality blocks a pass only where it looks worse") {
  const CaseResult base = scoring("accuracy", {0.7, 0.8, 0.9});
  CHECK(compared(base, scoring("accuracy", {0.9, 0.8, 0.7})).verdict == Verdict::pass);
  const CaseComparison open = compared(base, scoring("accuracy", {0.6, 0.7, 0.8}));
  CHECK(open.verdict == Verdict::inconclusive);
  CHECK(open.more_could_settle);
}

TEST_CASE("a plugin's metric counts once it has a direction") {
  CaseResult before = steady("margin", -10);
  CaseResult after = steady("margin", -12);
  CHECK(compared(before, after).verdict == Verdict::pass);
  CHECK_THROWS_WITH_AS(compared(before, after, {.metric = "margin"}),
                       doctest::Contains("has no direction"), Refusal);
  after.metric_directions = {{"margin", Direction::higher}};
  CHECK(compared(before, after).verdict == Verdict::worse);
  CHECK_THROWS_WITH_AS(compared(before, after, {.metric = "margn"}),
                       doctest::Contains("did you mean 'margin'"), Refusal);
  after.metric_directions = {{"margin", Direction::lower}};
  CHECK(compared(before, after).verdict == Verdict::pass);
  std::ranges::for_each(after.repeats, [](Repeat& repeat) { repeat.metrics["margin"] = NAN; });
  CHECK(compared(before, after).reason == "its quality is worse: margin is not a finite number");
}

TEST_CASE("a metric that the new side has lost never passes, unless neither has it") {
  const CaseResult base = steady("accuracy", 0.9);
  CaseResult without = timed_case("case", {1, 1, 1});
  CHECK(compared(base, without).verdict == Verdict::inconclusive);
  CHECK(compared(without, base).verdict == Verdict::pass);
  CHECK(compared(base, scoring("accuracy", {0.9, NAN, 0.9})).verdict == Verdict::worse);
  CHECK(compared(steady("accuracy", NAN), steady("accuracy", NAN)).verdict == Verdict::pass);
  without.settings["measure.evaluate"] = "false";
  CHECK(compared(base, without).verdict == Verdict::pass);
}

TEST_CASE("losses are compared after the same number of updates") {
  const CaseComparison fewer = compared(learning(4, 200), learning(8, 32));
  CHECK(fewer.verdict == Verdict::pass);
  // Updates 33 to 40.
  CHECK(fewer.quality.at(0).baseline.value_or(0) == doctest::Approx(2.750596));
  CHECK(fewer.quality.at(0).change == 0);
  CHECK(compared(learning(4, 32), learning(8, 200, 1)).verdict == Verdict::worse);
  CaseResult one_apart = learning(8, 200, 1);
  one_apart.repeats[1] = learning(5000, 200, 1).repeats[1];
  CHECK(compared(learning(4, 32), one_apart).verdict == Verdict::worse);
  // With no update in common, the last losses count.
  CHECK(compared(learning(1000, 50), learning(1100, 50, 1)).verdict == Verdict::worse);
  CHECK(compared(learning(1000, 50), learning(1100, 50)).verdict == Verdict::pass);
}

TEST_CASE("less training, another seed and other data are no loss of quality") {
  CaseResult before = steady("accuracy", 0.9);
  CaseResult after = steady("accuracy", 0.85);
  std::ranges::for_each(before.repeats, [](Repeat& repeat) { repeat.steps = 2; });
  CHECK(compared(before, after).verdict == Verdict::pass);
  CHECK(compared(before, steady("accuracy", 0.6)).verdict == Verdict::inconclusive);
  CHECK(compared(before, steady("accuracy", 0.1)).verdict == Verdict::worse);
  before = steady("accuracy", 0.9);
  after.settings["seed"] = "1";
  CHECK(compared(before, after).verdict == Verdict::pass);
  CaseResult ruined = steady("accuracy", 0.1);
  ruined.settings["seed"] = "1";
  CHECK(compared(before, ruined).verdict == Verdict::worse);
  ruined.settings["dataset.type"] = "other";
  const CaseComparison other = compared(before, ruined, {.varied = {Condition::dataset}});
  CHECK(other.verdict == Verdict::pass);
  CHECK(notes(other, "saw other data"));
}

TEST_CASE("a tail of slow steps shows in the p99 latency alone") {
  const auto with_slowest = [](double seconds) {
    CaseResult result = timed_case("case", {1, 1, 1});
    for (Repeat& repeat : result.repeats) {
      repeat.steps = 101;
      repeat.step_seconds.assign(101, 0.01);
      repeat.step_seconds[7] = repeat.step_seconds[9] = seconds;
    }
    return result;
  };
  const CaseComparison tail =
      compared(with_slowest(0.02), with_slowest(0.03), {.metric = "p99_latency"});
  CHECK(tail.verdict == Verdict::slower);
  CHECK(tail.change.value_or(0) == doctest::Approx(0.5));
  CHECK(compared(with_slowest(0.02), with_slowest(0.03), {.metric = "p50_latency"}).verdict ==
        Verdict::pass);
}

TEST_CASE("a baseline that lies far from the others is named") {
  const auto at = [](const char* name, double seconds) {
    Results run = run_of({timed_case("case", {seconds, seconds * 1.002, seconds * 0.998})});
    run.file = name;
    return run;
  };
  const auto named = [&](double third) {
    return compare_runs({at("mon", 1), at("tue", 1.02), at("wed", third)}, at("new", 1), {})
        .cases[0];
  };
  CHECK(named(1.3).outlying_baselines == std::vector<std::string>{"wed"});
  CHECK(notes(named(1.3), "wed: this baseline is an outlier, with time +28.7%"));
  CHECK(named(1.3).verdict == Verdict::inconclusive);
  CHECK(named(1.05).outlying_baselines.empty());
}
