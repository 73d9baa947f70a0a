// Timings whose truth is known. Steps are correlated within a process, each process has a speed of
// its own and may be an outlier, and each run may have a speed of its own too.
#pragma once

#include <cmath>
#include <random>

#include "tests/tools/compare/made_up.hpp"

namespace testing {

inline constexpr int trials = 2000;

struct Noise {
  double between_processes = 0.02;  // deviations of log time
  double between_runs = 0;
  int repeats = 5;
  double outlier_share = 0;  // of the processes, which are then 10% to 40% slower
};

class Simulation {
 public:
  CaseResult timed(double slowdown, const Noise& noise, const std::string& id = "case") {
    const double run = noise.between_runs * normal();
    std::vector<double> seconds(noise.repeats);
    for (double& total : seconds) {
      const double process = noise.between_processes * normal() + outlier(noise.outlier_share);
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
    return plugbench::compare_runs(runs, run_of({timed(slowdown, after)}), {}).cases.at(0);
  }

  double normal() { return distribution_(random_); }
  double uniform() { return std::uniform_real_distribution<double>()(random_); }
  double outlier(double share) {
    return share > 0 && uniform() < share ? std::log(1.1 + 0.3 * uniform()) : 0;
  }

 private:
  static constexpr int steps = 20;
  static constexpr double step_deviation = 0.03;
  static constexpr double correlation = 0.9;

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

}  // namespace testing
