// The verdicts on two sides that ran by turns, with a look after every round.
#include <numeric>

#include "tests/tools/compare/simulation.hpp"

using namespace testing;

namespace {

Rounds all_of(int64_t count) {
  Rounds rounds{5, count, std::vector<size_t>(count)};
  std::iota(rounds.used.begin(), rounds.used.end(), 0);
  return rounds;
}

CaseComparison by_rounds(const Results& a, const Results& b, const Rounds& rounds) {
  return plugbench::compare_runs({&a, 1}, b, {}, {&rounds, 1}).cases.at(0);
}

// As `ab` does, on a machine whose speed wanders by 1% from one process to the next.
Verdict run_until_decided(Simulation& simulation, double slowdown, double spread,
                          int64_t most_rounds) {
  std::array runs{run_of({timed_case("case", {})}), run_of({timed_case("case", {})})};
  double drift = 0;
  for (int64_t round = 1;; ++round) {
    for (const int64_t turn : {round, round + 1}) {
      drift += 0.01 * simulation.normal();
      const double factor = std::exp(drift) * (turn % 2 == 1 ? 1 + slowdown : 1);
      runs.at(turn % 2).cases[0].repeats.push_back(
          simulation.timed(factor - 1, {spread, 0, 1, 0.05}).repeats[0]);
    }
    if (round >= 5) {
      const Verdict verdict = by_rounds(runs[0], runs[1], all_of(round)).verdict;
      if (verdict != Verdict::inconclusive || round == most_rounds) {
        return verdict;
      }
    }
  }
}

}  // namespace

TEST_CASE(
    "a confidence sequence holds the truth at every look 95 times in 100, and Student's t does "
    "not") {
  Simulation simulation;
  const ConfidenceSequence sequence(5, 0.95);
  int missed = 0;
  int missed_by_t = 0;
  for (int trial = 0; trial < trials; ++trial) {
    double sum = 0;
    double squares = 0;
    bool out = false;
    bool out_by_t = false;
    for (int count = 1; count <= 200; ++count) {
      const double value = simulation.normal();
      sum += value;
      squares += value * value;
      const Estimate estimate{
          sum / count, (squares - sum * sum / count) / count / std::max(1, count - 1), count};
      out = out || std::abs(estimate.mean) > sequence.half_width(estimate).value_or(HUGE_VAL);
      out_by_t = out_by_t ||
                 (count >= 60 && std::abs(estimate.mean) > 2.001 * std::sqrt(estimate.variance));
    }
    missed += out ? 1 : 0;
    missed_by_t += out_by_t ? 1 : 0;
  }
  MESSAGE("missed ", missed, " and by t ", missed_by_t);
  CHECK(missed < 0.05 * trials);
  CHECK(missed > 0.02 * trials);
  CHECK(missed_by_t > 0.15 * trials);
}

TEST_CASE("rounds call equal sides slower at most 2 times in 100, and mostly pass them") {
  Simulation simulation;
  for (const double spread : {0.01, 0.1}) {
    std::map<Verdict, double> shares;
    constexpr int count = 300;
    for (int i = 0; i < count; ++i) {
      shares[run_until_decided(simulation, 0, spread, 60)] += 1.0 / count;
    }
    MESSAGE("spread ", spread, ": slower ", shares[Verdict::slower], ", pass ",
            shares[Verdict::pass]);
    CHECK(shares[Verdict::slower] <= 0.02);
    CHECK((spread > 0.01 || shares[Verdict::pass] > 0.5));
  }
}

TEST_CASE("rounds pass a change of twice the threshold at most once in 100") {
  Simulation simulation;
  for (const double spread : {0.01, 0.1}) {
    const double share = share_of(
        [&] { return run_until_decided(simulation, 0.06, spread, 60) >= Verdict::faster; }, 300);
    MESSAGE("spread ", spread, ": passed ", share);
    CHECK(share <= 0.01);
  }
}

TEST_CASE("drift that both sides of a round share cancels") {
  const Results a = run_of({timed_case("case", {1, 2, 3, 4, 5})});
  const Results b = run_of({timed_case("case", {1.1, 2.2, 3.3, 4.4, 5.501})});
  CHECK(by_rounds(a, b, all_of(5)).verdict == Verdict::slower);
  CHECK(compared(a.cases[0], b.cases[0]).verdict == Verdict::inconclusive);
}

TEST_CASE("a disturbed round is left out, but most rounds must remain") {
  Results a = run_of({timed_case("case", std::vector<double>(11, 1))});
  Results b = a;
  b.cases[0].repeats[5].seconds = 9;
  a.cases[0].disturbances = {"other processes"};
  CHECK(by_rounds(a, b, all_of(11)).verdict == Verdict::inconclusive);
  CHECK(by_rounds(a, b, {5, 11, {0, 1, 2, 3, 4, 6}}).verdict == Verdict::pass);
  for (const Rounds& rounds :
       {Rounds{5, 11, {0, 1, 2, 3, 4}}, Rounds{5, 5, {0, 1, 2, 3}}, Rounds{5, 5, {}}}) {
    const CaseComparison one = by_rounds(a, b, rounds);
    CHECK(one.verdict == Verdict::inconclusive);
    CHECK(one.more_could_settle);
    CHECK(one.reason.starts_with("a side was disturbed"));
  }
}
