// Takes many machines through their checks, by a launcher, and then the links between them.
#pragma once

#include "core/host/worker_control/run_job.hpp"
#include "core/tools/health/messages.hpp"

namespace plugbench::health {

// Adds every node, with its checks, and the links. Throws Refusal if no node can be named.
void check_fleet(const Request& request, const RunContext& context,
                 const std::filesystem::path& folder,
                 const std::function<void(const std::string& stage)>& on_tick, Findings& findings);

}  // namespace plugbench::health
