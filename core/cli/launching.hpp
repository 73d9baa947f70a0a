// Reads --hostfile and --launcher.
#pragma once

#include "core/worker/job.hpp"

namespace plugbench {

// Throws Refusal.
Launching read_launching(const std::optional<std::string>& host_file,
                         const std::optional<std::string>& launcher);

}  // namespace plugbench
