// What each replica spent its timed steps on, and the figures of their exchange.
#pragma once

#include "core/worker/averages.hpp"

namespace plugbench {

// The repeat has its steps, memory and energy. `meeting_seconds` is the host's time in the team's
// calls. Does nothing for a team of one.
void add_replica_times(Team& team, const Device& device, const Traffic& traffic,
                       double meeting_seconds, Repeat& repeat);

}  // namespace plugbench
