// The statistics against timings whose truth is known.
#include "tests/tools/compare/simulation.hpp"

using namespace testing;

namespace {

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

TEST_CASE("the repeats that are advised are too few for the true spread at most 15 times in 100") {
  Simulation simulation;
  // A change of 8% is 4.7% beyond the threshold. Its estimate is noisy too, so it is put right.
  const auto advice = [&](int repeats) {
    const Noise noise{0.1, 0, repeats};
    const CaseResult before = simulation.timed(0, noise);
    CaseResult after = simulation.timed(0, noise);
    const double factor = 1.08 / (1 + compared(before, after).change.value_or(0));
    std::ranges::for_each(after.repeats, [&](Repeat& repeat) { repeat.seconds *= factor; });
    return compared(before, after).repeats_needed.value_or(most_repeats);
  };
  // The deviation is 0.102 with that of the steps: 2 * (2.0 * 0.102 / 0.0474)^2.
  constexpr int64_t truly_needed = 37;
  const double share = share_of([&] { return advice(5) < truly_needed; }, 400);
  MESSAGE("too few ", share);
  CHECK(share < 0.15);
  CHECK(share > 0.03);
}

TEST_CASE("of five steady baselines one is called an outlier under 8 times in 100") {
  Simulation simulation;
  const Noise drifting{0.01, 0.03};
  const double share = share_of(
      [&] { return !simulation.trial(0, drifting, drifting, 5).outlying_baselines.empty(); }, 500);
  MESSAGE("named ", share);
  CHECK(share < 0.08);
}
