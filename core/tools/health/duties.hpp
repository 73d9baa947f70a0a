// What the children of `health` do, apart from checking a whole node. Each sends what it finds as
// it goes, so that a crash loses only the check that was under way.
#pragma once

#include "core/host/components/components.hpp"
#include "core/host/data_loader/device.hpp"
#include "core/tools/health/messages.hpp"

namespace plugbench::health {

// The shares of `Request::seconds`. A GPU has four precisions.
inline constexpr double matmul_share = 0.015;
inline constexpr double bandwidth_share = 0.02;
inline constexpr double patterns_share = 0.06;
inline constexpr double copy_share = 0.001;
inline constexpr double soak_share = 0.78;

Component open_component(const char* kind, const std::string& name,
                         const std::filesystem::path& file);

void check_compute(const Assignment& assignment);
void check_transfers(const Assignment& assignment);
void watch_errors(const Assignment& assignment);
void check_allreduce(const Assignment& assignment);
void check_links(const Assignment& assignment);

// For each round, the partner of each node, or -1. A node meets those whose numbers differ from its
// own in one bit, and then in all.
std::vector<std::vector<int32_t>> rounds_of_pairs(int32_t nodes);

}  // namespace plugbench::health
