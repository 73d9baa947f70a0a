// The statistics of a trend against nights whose truth is known.
#include "core/tools/trend/history.hpp"

#include <functional>

#include "tests/tools/compare/simulation.hpp"

namespace testing {
namespace {

using trend::History;

struct Nights {
  double drift = 0.01;     // the deviation of a night's own speed
  double correlation = 0;  // of that with the night before
  double outlier_share = 0.03;
};

struct Series {
  std::vector<double> costs;
  std::vector<double> variances;

  // As the command would on the night of that run.
  [[nodiscard]] History after(size_t runs) const {
    const auto known = std::span(variances).first(runs);
    return trend::judge_history(std::span(costs).first(runs),
                                std::sqrt(quantile(std::vector(known.begin(), known.end()), 0.5)),
                                std::log(1.03), 1);
  }
  [[nodiscard]] bool has_risen(size_t runs) const {
    return after(runs).outcome == History::Outcome::risen;
  }
};

// Each night has five processes with correlated steps, and may itself be an outlier.
Series simulate(
    Simulation& simulation, int runs, const Nights& nights,
    const std::function<double(int)>& factor = [](int) { return 1.0; }) {
  Series series;
  double drift = nights.drift * simulation.normal();
  for (int night = 0; night < runs; ++night) {
    drift = nights.correlation * drift + std::sqrt(1 - nights.correlation * nights.correlation) *
                                             nights.drift * simulation.normal();
    const double slowdown =
        factor(night) * std::exp(drift + simulation.outlier(nights.outlier_share)) - 1;
    std::vector<double> logs;
    for (const Repeat& repeat : simulation.timed(slowdown, {0.01}).repeats) {
      logs.push_back(std::log(repeat.seconds));
    }
    const Estimate estimate = estimate_mean(logs);
    series.costs.push_back(estimate.mean);
    series.variances.push_back(estimate.variance);
  }
  return series;
}

History of(const std::vector<double>& costs) {
  return trend::judge_history(costs, 0.002, std::log(1.03), 1);
}

TEST_CASE("100 steady runs raise a false alarm at most 5 times in 100") {
  Simulation simulation;
  for (const Nights& nights : {Nights{}, {0.05}, {0.015, 0.5}, {0.015, 0.8}, {0.03, 0.5}}) {
    std::map<History::Outcome, double> shares;
    constexpr int count = 200;
    for (int i = 0; i < count; ++i) {
      shares[simulate(simulation, 100, nights).after(100).outcome] += 1.0 / count;
    }
    MESSAGE("drift ", nights.drift, " correlated ", nights.correlation, ": alarms ",
            shares[History::Outcome::risen], ", passes ", shares[History::Outcome::steady]);
    CHECK(shares[History::Outcome::risen] <= 0.05);
    CHECK((nights.drift > 0.01 || shares[History::Outcome::steady] > 0.9));
  }
}

TEST_CASE("a look on each of 100 steady nights raises any false alarm at most 5 times in 100") {
  Simulation simulation;
  const double share = share_of(
      [&] {
        const Series series = simulate(simulation, 100, {});
        size_t runs = trend::least_runs;
        while (runs <= 100 && !series.has_risen(runs)) {
          ++runs;
        }
        return runs <= 100;
      },
      200);
  MESSAGE("alarms ", share);
  CHECK(share <= 0.05);
}

TEST_CASE("a step of 5% is found within one run of its place") {
  Simulation simulation;
  const double share = share_of(
      [&] {
        const History history =
            simulate(simulation, 60, {}, [](int night) { return night < 40 ? 1 : 1.05; }).after(60);
        const trend::Shift cause = history.cause ? history.shifts[*history.cause] : trend::Shift();
        return history.outcome == History::Outcome::risen && cause.is_step() && cause.first >= 39 &&
               cause.first <= 41;
      },
      300);
  MESSAGE("found ", share);
  CHECK(share >= 0.9);
}

TEST_CASE("2% a night is caught within twelve, and called a creep") {
  Simulation simulation;
  for (const int steady : {0, 30}) {
    int creeps = 0;
    constexpr int count = 200;
    const double share = share_of(
        [&] {
          const History history = simulate(simulation, steady + 12, {}, [&](int night) {
                                    return std::pow(1.02, std::max(0, night + 1 - steady));
                                  }).after(steady + 12);
          creeps += history.cause && !history.shifts[*history.cause].is_step() ? 1 : 0;
          return history.outcome == History::Outcome::risen;
        },
        count);
    MESSAGE("after ", steady, " steady nights: caught ", share, ", as a creep ", creeps);
    CHECK(share >= 0.95);
    CHECK(creeps >= 0.8 * count);
  }
}

TEST_CASE("one slow run is an outlier in the middle, and undecided at the end") {
  const History middle = of({0, 0, 0, 0.3, 0, 0, 0});
  CHECK(middle.outcome == History::Outcome::steady);
  CHECK(middle.outliers == std::vector<size_t>{3});
  CHECK(of({0, 0, 0, 0, 0, 0.3}).outcome == History::Outcome::unconfirmed);
  CHECK(of({-0.1, 0, 0, 0, 0, 0, 0, 0}).outcome == History::Outcome::first_alone);
  CHECK(of({0, 0, 0, 0, 0, 0.3, 0.3}).outcome == History::Outcome::risen);
  CHECK(of({0, 0, 0.3, 0, 0, 0, 0.3, 0.3}).outcome == History::Outcome::unconfirmed);
  CHECK(of({0, 0, 0, 0, 0.3, 0.3, 0.3, 0.3, 0}).outcome == History::Outcome::unconfirmed);
}

TEST_CASE("a regression that was mended passes, and a gain that was lost does not") {
  const auto levels = [](double first, double second, double third) {
    std::vector<double> costs(8, first);
    costs.insert(costs.end(), 8, second);
    costs.insert(costs.end(), 8, third);
    return of(costs);
  };
  CHECK(levels(0, 0.2, 0).outcome == History::Outcome::steady);
  CHECK(levels(0, 0.2, 0).shifts.size() == 2);
  CHECK(levels(0, -0.2, -0.2).outcome == History::Outcome::steady);
  const History lost = levels(0, -0.2, 0);
  CHECK(lost.outcome == History::Outcome::risen);
  CHECK(lost.shifts.at(lost.cause.value_or(9)).first == 16);
  CHECK(levels(0, 0.02, 0.02).outcome == History::Outcome::steady);
  CHECK(levels(0, 0.02, 0.04).outcome == History::Outcome::risen);
}

TEST_CASE("runs that are too noisy to show the threshold never pass") {
  CHECK(of({0.1, -0.1, 0.05, -0.05, 0.1, -0.1}).outcome == History::Outcome::too_noisy);
}

}  // namespace
}  // namespace testing
