// `plugbench run`: every repeat of every case, in a run that can be resumed.
#pragma once

#include "core/host/supervisor/supervisor.hpp"

namespace plugbench {

// Runs the repeats in rounds across the cases, so that drift touches all alike, and then the
// traces. Leaves out what an earlier run in `output` finished, or throws Refusal.
void run_cases(Results& results, const RunContext& context, OutputFolder& output,
               Observer& observer);

}  // namespace plugbench
