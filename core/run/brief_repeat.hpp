// The length of the trials of `diagnose` and `profile`.
#pragma once

#include <algorithm>

#include "core/experiment/case.hpp"

namespace plugbench {

// One repeat that measures nothing but steps. Its length is in seconds whatever the file says,
// because a few steps may all be served by batches that were ready when the clock started.
inline void make_brief(Case& config) {
  constexpr double usual_seconds = 2;
  const Measure given = config.measure;
  config.measure = {.repeats = 1,
                    .seconds = given.seconds.value_or(usual_seconds),
                    .evaluate = false,
                    .cooldown_seconds = given.cooldown_seconds,
                    .timeout_seconds = given.timeout_seconds};
  // The wait for the very first batch says nothing of the rest, nor does a buffer's first use.
  if (given.warmup_steps.value_or(0) > 0) {
    config.measure.warmup_steps = std::max<int64_t>(given.warmup_steps.value_or(0), 2);
  }
  config.weights.save.reset();
}

}  // namespace plugbench
