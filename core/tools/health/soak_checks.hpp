// The soak of one device: its experiment, and the checks that its results give.
#pragma once

#include "core/tools/health/findings.hpp"

namespace plugbench::health {

// The experiment that is soaked where the user names none. `checks` has the device's products.
std::string usual_soak(const DeviceFacts& device, int32_t threads,
                       const std::vector<Check>& checks);

// `is_usual` says that a failure cannot be the experiment's own. Gives the device its timeline.
std::vector<Check> soak_checks(const CaseResult& result, bool is_usual, DeviceFacts& device);

}  // namespace plugbench::health
