// Times a feed with no model behind it.
#pragma once

#include "core/loader/feed.hpp"
#include "core/worker/heartbeat.hpp"

namespace plugbench {

// The feed has been prepared. A step is one batch, and the first is not timed. The metric
// "cpu_seconds_per_batch" is the processor time of all threads.
Repeat time_loading(Feed& feed, const Device& device, double seconds, Heartbeat& heartbeat);

}  // namespace plugbench
