// The figures of a case with several replicas that need more than one repeat or case.
#pragma once

#include "core/report/results.hpp"

namespace plugbench {

// Each replica's mean over the repeats, and its largest peak of memory.
std::vector<ReplicaTimes> mean_replica_times(const std::vector<RepeatResult>& repeats);
// A sentence on the replica that holds the others up, or nothing.
std::string straggler_note(const std::vector<ReplicaTimes>& replicas);

// Sets the efficiency of each case that has a twin with one replica. Returns whether any changed.
bool set_scaling_efficiencies(std::vector<CaseResult>& cases);

}  // namespace plugbench
