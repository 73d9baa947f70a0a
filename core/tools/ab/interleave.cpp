#include "core/tools/ab/interleave.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "core/base/system/process/environment.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/run/journal_folder.hpp"

namespace plugbench {
namespace {

constexpr size_t side_a = 0;
constexpr size_t side_b = 1;

// The keys that bear on which kernels there are, and on which is the fastest.
Json tuned_keys(Case config) {
  config.seed = 0;
  config.trace = false;
  config.pipeline = {};
  config.measure = {};
  config.weights = {};
  config.outputs = {};
  return config_to_json(config);
}

bool can_share_tuning(const SideRun& a, const SideRun& b, size_t index) {
  return a.variables == b.variables &&
         std::ranges::is_permutation(a.results.environment.plugins, b.results.environment.plugins,
                                     {}, &UsedPlugin::sha256, &UsedPlugin::sha256) &&
         tuned_keys(a.results.cases[index].config) == tuned_keys(b.results.cases[index].config);
}

// A supervisor for each side, which starts workers only while that side's variables are set.
class Supervisors {
 public:
  Supervisors(SideRun& a, SideRun& b, Observer& observer)
      : runs_{&a, &b},
        observer_(observer),
        journals_{JournalFolder(a.output), JournalFolder(b.output)} {
    for (const size_t side : {side_a, side_b}) {
      SideRun& run = *runs_.at(side);
      const ScopedVariables variables(run.variables);
      supervisors_.at(side) = std::make_unique<Supervisor>(run.results, run.context, run.output,
                                                           observer, &journals_.at(side));
    }
  }

  // Calls work(supervisor) once the other side's last worker has had its cool-down.
  void on(size_t side, const std::function<void(Supervisor&)>& work) {
    const ScopedVariables variables(runs_.at(side)->variables);
    supervisors_.at(side)->take_turn_after(*supervisors_.at(1 - side));
    work(*supervisors_.at(side));
  }

  // Gives a repeat to each side that has not yet had this round, and returns how long that took.
  double run_round(size_t index, size_t round, bool is_planned) {
    const Stopwatch stopwatch;
    for (const size_t turn : {round + index, round + index + 1}) {
      if (repeats_of(turn % 2, index) <= round) {
        on(turn % 2, [=](Supervisor& supervisor) {
          is_planned ? supervisor.repeat(index) : supervisor.add_repeat(index);
        });
      }
    }
    return stopwatch.seconds();
  }

  [[nodiscard]] size_t repeats_of(size_t side, size_t index) const {
    return runs_.at(side)->results.cases[index].repeats.size();
  }

  void note_other_tunings(size_t index) {
    Results& results = runs_[side_b]->results;
    Properties a = runs_[side_a]->results.cases[index].tuned.value_or(Tuned()).choices;
    Properties b = results.cases[index].tuned.value_or(Tuned()).choices;
    if (const int64_t differing = reconcile_tunings(a, {}, b, {}); differing > 0) {
      observer_.note(results.notes.emplace_back(
          results.cases[index].config.id + ": in two tunings each, A and B never agreed on " +
          counted(differing, "kernel") + ", so each keeps its own choice there"));
    }
  }

  // Tuning is a measurement with noise of its own, which every repeat of a side would then share.
  // No interval over the repeats shows that, so it must not pass for a difference between sides.
  void tune_both(size_t index) {
    std::optional<Tuned> a = tune(side_a, index);
    if (a && can_share_tuning(*runs_[side_a], *runs_[side_b], index)) {
      supervisors_[side_b]->set_tuning(index, a);
      return;
    }
    std::optional<Tuned> b = tune(side_b, index);
    if (!a || !b || a->choices == b->choices) {
      return;
    }
    const std::optional<Tuned> b_again = tune(side_b, index, /*again=*/true);
    const std::optional<Tuned> a_again = tune(side_a, index, /*again=*/true);
    if (!a_again || !b_again) {
      return;
    }
    reconcile_tunings(a->choices, a_again->choices, b->choices, b_again->choices);
    supervisors_[side_a]->set_tuning(index, a);
    supervisors_[side_b]->set_tuning(index, b);
  }

 private:
  // None where the case needs no tuning, or has failed.
  std::optional<Tuned> tune(size_t side, size_t index, bool again = false) {
    on(side, [&](Supervisor& supervisor) {
      if (again) {
        supervisor.set_tuning(index, std::nullopt);
      }
      supervisor.tune(index);
    });
    const CaseResult& result = runs_.at(side)->results.cases[index];
    return result.status == Status::pending ? result.tuned : std::nullopt;
  }

  std::array<SideRun*, 2> runs_;
  Observer& observer_;
  std::array<JournalFolder, 2> journals_;
  std::array<std::unique_ptr<Supervisor>, 2> supervisors_;
};

}  // namespace

int64_t reconcile_tunings(Properties& a, const Properties& a_again, Properties& b,
                          const Properties& b_again) {
  int64_t differing = 0;
  for (auto& [key, of_a] : a) {
    const auto of_b = b.find(key);
    if (of_b == b.end()) {
      continue;
    }
    const std::array by_a{of_a, a_again.contains(key) ? a_again.at(key) : of_a};
    const std::array by_b{of_b->second, b_again.contains(key) ? b_again.at(key) : of_b->second};
    if (const auto* common = std::ranges::find_first_of(by_a, by_b); common != by_a.end()) {
      of_a = of_b->second = *common;
    } else {
      ++differing;
    }
  }
  return differing;
}

void interleave_cases(SideRun& a, SideRun& b, Observer& observer, const RoundHooks& hooks,
                      double deadline_seconds) {
  Supervisors both(a, b, observer);
  hooks.before_rounds();
  const size_t count = a.results.cases.size();
  both.on(side_a, [](Supervisor& supervisor) { supervisor.check_early(1); });
  both.on(side_b, [](Supervisor& supervisor) { supervisor.check_early(0); });
  std::vector<double> round_seconds(count);  // of each case's last
  for (size_t round = 0; round == 0 || any_pending(a.results) || any_pending(b.results); ++round) {
    for (size_t index = 0; index < count; ++index) {
      if (round == 0) {
        if (both.repeats_of(side_a, index) + both.repeats_of(side_b, index) == 0) {
          both.tune_both(index);
        }
        both.note_other_tunings(index);
      }
      if (std::min(both.repeats_of(side_a, index), both.repeats_of(side_b, index)) <= round) {
        round_seconds[index] = both.run_round(index, round, /*is_planned=*/true);
      }
    }
    if (round == 0) {
      hooks.after_first_round();
    }
  }
  for (bool added = true; added && now_seconds() < deadline_seconds;) {
    added = false;
    for (const size_t index : hooks.undecided()) {
      if (now_seconds() + round_seconds[index] < deadline_seconds) {
        const size_t round =
            std::min(both.repeats_of(side_a, index), both.repeats_of(side_b, index));
        round_seconds[index] = both.run_round(index, round, /*is_planned=*/false);
        added = true;
      }
    }
  }
  for (size_t turn = 0; turn < 2 * count; ++turn) {
    both.on(turn % 2, [turn](Supervisor& supervisor) { supervisor.trace(turn / 2); });
  }
}

}  // namespace plugbench
