// What a case's next repeat is asked for, and when the case has had enough of them.
#pragma once

#include "core/report/results.hpp"

namespace plugbench {

// Gives the job its seed, and leaves out the verification and the roofline where an earlier repeat
// has seen to them.
void fit_to_next_repeat(Job& job, const Results& results, size_t index);

// Ends a case that has all its repeats, or that has missed its target too often to go on.
void settle_status(CaseResult& result);

}  // namespace plugbench
