// Gives a repeat the roofline of its device.
#pragma once

#include "core/loader/device.hpp"
#include "core/worker/heartbeat.hpp"

namespace plugbench {

// The job's, or a measured one, or the reason that there is none. Measuring takes memory, so the
// repeat's peak must be recorded first.
void add_roof(const Job& job, const Device& device, Heartbeat& heartbeat, Repeat& repeat);

}  // namespace plugbench
