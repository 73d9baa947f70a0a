// Seeded random networks, made of all ops, with views, broadcasts and shared weights.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

// The seeds below this take in every row of the op table that has a body.
uint64_t random_graph_count();
// Those seeds, or the ones that PLUGBENCH_TEST_GRAPHS=FIRST:COUNT asks for.
std::vector<uint64_t> random_graph_seeds();
Network random_graph(uint64_t seed);
// False if its gradient is by definition not that of its loss.
bool is_differentiable(uint64_t seed);

// "" for no failures, and else the failures between the seed and the graph's calls.
std::string with_graph(uint64_t seed, const std::string& failures);
// compare_step in training, fused and unfused and in both layouts, and in inference.
std::string compare_random_graph(Backend& backend, uint64_t seed, Setup setup);

}  // namespace testing
