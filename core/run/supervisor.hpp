// Takes an experiment's cases through their workers. No plugin's code runs in this process.
#pragma once

#include "core/run/observer.hpp"
#include "core/run/output_folder.hpp"
#include "core/run/worker_process.hpp"

namespace plugbench {

// Both start from pending_results. When either throws (Interrupted, or on a full disk), `results`
// holds all that had finished.

// Runs the repeats in rounds across the cases, so that drift touches all alike, and saves each.
void run_cases(Results& results, const Host& host, OutputFolder& output, Observer& observer);

// Only plans. A case that could run stays pending.
void plan_cases(Results& results, const Host& host, Observer& observer);

}  // namespace plugbench
