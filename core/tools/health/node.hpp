// Takes one machine through its checks. No plugin's code runs in this process.
#pragma once

#include "core/host/worker_control/run_job.hpp"
#include "core/tools/health/messages.hpp"

namespace plugbench::health {

// Before they are judged. Only a fault or a disturbance has given a check its verdict yet.
struct NodeFindings {
  Node node;
  std::vector<Check> checks;
};

// Throws Refusal for a back end or a soak's experiment that cannot be used here.
void check_request(const Request& request, const Registry& registry);

// The soaks' results stay in `folder`. `on_tick` is called a few times a second, with the stage.
NodeFindings check_node(const Request& request, const RunContext& context,
                        const std::filesystem::path& folder,
                        const std::function<void(const std::string& stage)>& on_tick);

}  // namespace plugbench::health
