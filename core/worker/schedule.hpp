// The learning rate's course; docs/experiments.md gives the formulas.
#pragma once

#include "core/experiment/case.hpp"

namespace plugbench {

// For the update `index`, from 0. A cosine with no length of its own ends after `repeat_updates`,
// which is more than `index` and may be infinite.
double learning_rate_factor(const Schedule& schedule, int64_t index, double repeat_updates);

}  // namespace plugbench
