// Runs two variants of an experiment by turns, so that drift affects both alike.
#pragma once

#include <functional>

#include "core/host/supervisor/supervisor.hpp"

namespace plugbench {

struct SideRun {
  Results results;  // from pending_results; both sides have the same ids in the same order
  const RunContext& context;
  OutputFolder output;
  Properties variables;  // of the environment of its workers
};

// What decides on the rounds. Each may throw.
struct RoundHooks {
  std::function<void()> before_rounds;  // the results hold what an earlier run finished
  std::function<void()> after_first_round;
  // The cases that need another round. It is asked until there is none, or no time for any.
  std::function<std::vector<size_t>()> undecided;
};

// Runs in rounds as run_cases does, and takes up the run that the sides' folders hold. In each
// round, a case's two repeats follow one another, and the side that went second in one round goes
// first in the next. Rounds beyond the planned ones end before `deadline_seconds`, of
// now_seconds().
void interleave_cases(SideRun& a, SideRun& b, Observer& observer, const RoundHooks& hooks,
                      double deadline_seconds);

// Where both sides chose a kernel in either of their two tunings, gives it to both, since only
// noise made them disagree. Returns the number of choices in which they still differ.
int64_t reconcile_tunings(Properties& a, const Properties& a_again, Properties& b,
                          const Properties& b_again);

}  // namespace plugbench
