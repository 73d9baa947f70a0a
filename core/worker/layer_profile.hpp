// Times each kernel of a step, in steps of its own that follow the timed ones.
#pragma once

#include "core/worker/encore.hpp"
#include "core/worker/team.hpp"

namespace plugbench {

// How many steps the short profile takes, for a repeat of these timed steps and seconds.
int64_t short_profile_steps(int64_t steps, double seconds);

// Gives a repeat that has its timed steps its `layer_seconds`, or the reason that it has none.
void add_short_profile(Encore& encore, Heartbeat& heartbeat, Repeat& repeat);
// The same, in turns with plain steps, so that drift touches both alike, for about `seconds` of
// each. Fails as PB_UNSUPPORTED where no kernel can be timed.
void add_long_profile(Encore& encore, double seconds, Team& team, Heartbeat& heartbeat,
                      Repeat& repeat);

}  // namespace plugbench
