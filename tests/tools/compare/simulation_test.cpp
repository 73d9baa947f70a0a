// The statistics against timings whose truth is known. Steps are correlated within a process, each
// process has a speed of its own, and so may each run.
#include <cmath>
#include <random>

#include "core/base/stats/stats.hpp"
#include "tests/tools/compare/made_up.hpp"

using namespace testing;

namespace {

constexpr int trials = 2000;

struct Noise {
  double between_processes = 0.02;  // deviations of log time
  double between_runs = 0;
  int repeats = 5;
};

class Simulation {
 public:
  CaseResult timed(double slowdown, const Noise& noise, const std::string& id = "case") {
    const double run = noise.between_runs * normal();
    std::vector<double> seconds(noise.repeats);
    for (double& total : seconds) {
      const double process = noise.between_processes * normal();
      double step = step_deviation * normal();
      for (int i = 0; i < steps; ++i) {
        total += (1 + slowdown) * std::exp(run + process + step) / steps;
        step = correlation * step +
               std::sqrt(1 - correlation * correlation) * step_deviation * normal();
      }
    }
    return timed_case(id, seconds);
  }

  CaseComparison trial(double slowdown, const Noise& before, const Noise& after,
                       int baselines = 1) {
    std::vector<Results> runs(baselines);
    for (Results& run : runs) {
      run = run_of({timed(0, before)});
    }
    return compare_runs(runs, run_of({timed(slowdown, after)}), {}).cases.at(0);
  }

 private:
  static constexpr int steps = 20;
  static constexpr double step_deviation = 0.03;
  static constexpr double correlation = 0.9;

  double normal() { return distribution_(random_); }

  std::mt19937_64 random_{7};  // NOLINT(bugprone-random-generator-seed): the same in every run
  std::normal_distribution<double> distribution_;
};

template <class Trial>
double share_of(Trial holds, int count = trials) {
  int held = 0;
  for (int i = 0; i < count; ++i) {
    held += holds() ? 1 : 0;
  }
  return static_cast<double>(held) / count;
}

bool covers(const std::array<double, 2>& interval, double truth) {
  return interval[0] <= truth && truth <= interval[1];
}

void check_coverage(double coverage) {
  MESSAGE("coverage ", coverage);
  CHECK(coverage >= 0.93);
  CHECK(coverage <= 0.97);
}

}  // namespace

TEST_CASE("the 95% interval of a change covers the truth 93 to 97 times in 100") {
  Simulation simulation;
  for (const auto& sides : std::vector<std::array<Noise, 2>>{
           {{{0.02}, {0.02}}}, {{{0}, {0}}}, {{{0.01, 0, 10}, {0.1, 0, 4}}}}) {
    check_coverage(share_of(
        [&] { return covers(interval_of(simulation.trial(0.1, sides[0], sides[1])), 0.1); }));
  }
}

TEST_CASE("the 95% interval of one run's rate covers the truth 93 to 97 times in 100") {
  Simulation simulation;
  const auto rates = [&](int repeats) {
    std::vector<double> all;
    for (const Repeat& repeat : simulation.timed(0, {0.02, 0, repeats}).repeats) {
      all.push_back(1 / repeat.seconds);
    }
    return mean_interval(all);
  };
  const double truth = rates(20'000).mean;
  check_coverage(
      share_of([&] { return covers(rates(5).ci95.value_or(std::array<double, 2>{}), truth); }));
}

TEST_CASE("identical runs are called slower under 2 times in 100") {
  Simulation simulation;
  for (const double spread : {0.0, 0.02, 0.1}) {
    const double share = share_of(
        [&] { return simulation.trial(0, {spread}, {spread}).verdict == Verdict::slower; });
    MESSAGE("spread ", spread, ": slower ", share);
    CHECK(share < 0.02);
  }
}

TEST_CASE("a sweep of identical noisy cases is called slower under 2 times in 100") {
  Simulation simulation;
  const auto sweep = [&] {
    std::vector<CaseResult> cases(10);
    for (size_t i = 0; i < cases.size(); ++i) {
      cases[i] = simulation.timed(0, {0.1}, std::to_string(i));
    }
    return run_of(cases);
  };
  const double share =
      share_of([&] { return exit_code_of(compare_runs({sweep()}, sweep(), {})) == 1; }, 1000);
  MESSAGE("slower ", share);
  CHECK(share < 0.02);
}

TEST_CASE("drift between runs fools one baseline and is covered by several") {
  Simulation simulation;
  const Noise drifting{0.01, 0.08};
  const auto coverage = [&](int baselines) {
    return share_of(
        [&] { return covers(interval_of(simulation.trial(0, drifting, drifting, baselines)), 0); });
  };
  CHECK(coverage(1) < 0.5);
  check_coverage(coverage(2));
  check_coverage(coverage(4));
}

TEST_CASE("the change that an A/A test calls detectable is caught about four times in five") {
  Simulation simulation;
  double detectable = 0;
  for (int i = 0; i < 200; ++i) {
    detectable += simulation.trial(0, {}, {}).detectable.value_or(0) / 200;
  }
  const double slowdown = (1 + detectable) * 1.03 - 1;
  const double share =
      share_of([&] { return simulation.trial(slowdown, {}, {}).verdict == Verdict::slower; });
  MESSAGE("a slowdown of ", slowdown, " is caught ", share);
  CHECK(share > 0.73);
  CHECK(share < 0.87);
}
