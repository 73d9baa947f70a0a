// Runs the trials that tell whether a case waits for its input.
#pragma once

#include "core/report/diagnosis.hpp"
#include "core/run/supervisor.hpp"

namespace plugbench {

// Starts from pending_results, whose cases become the trials "as configured", and adds a case for
// each other trial. Gives a diagnosis for each case whose trials ended well, checks aside.
std::vector<Diagnosis> diagnose_cases(Results& results, const Host& host, OutputFolder& output,
                                      Observer& observer);

}  // namespace plugbench
