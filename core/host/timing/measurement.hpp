// One repeat: the warm-up, the timed steps and the evaluations between them.
// docs/method/measurement.md gives the rules.
#pragma once

#include "core/host/case_setup/case_setup.hpp"
#include "core/host/profiling/tracer.hpp"
#include "core/host/timing/soak.hpp"

namespace plugbench {

inline constexpr double longest_warm_up_seconds =
    2;  // after its first step, unless steps are given

// The case has been prepared, and `tracer` and `soak` may be null. Gives the last step too, whose
// batch stays on the device. Where the data made the model diverge, the error names the sample.
std::pair<Repeat, PbStep> time_steps(CaseSetup& setup, StepTimer& timer, Tracer* tracer,
                                     Soak* soak);

// Times the loader alone. A step is one batch, and the first is not timed. The metric
// "cpu_seconds_per_batch" is the processor time of all threads.
Repeat time_loading(CaseSetup& setup);

}  // namespace plugbench
