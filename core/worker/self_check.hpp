// A model that infers can check its own steps on the device, where that costs no wait: each output
// named "errors.NAME" counts the steps so far that it found wrong.
#pragma once

#include "core/worker/model.hpp"

namespace plugbench {

// Call it right after an inference step. Fails unless every count is 0, and gives each by NAME.
Metrics read_self_checks(const Model& model);

}  // namespace plugbench
