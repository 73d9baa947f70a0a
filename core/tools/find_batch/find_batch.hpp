// `plugbench find-batch`: the largest batch of each case that fits, and the one with the best rate.
#pragma once

#include <memory>

#include "core/host/supervisor/supervisor.hpp"
#include "core/tools/find_batch/batch_search.hpp"

namespace plugbench {

// The value of --latency, in seconds. Throws Refusal.
double parse_latency(const std::string& typed);

// `results` are pending, and end as the full measurement of each best batch. Prints the answers,
// writes batch.json, and returns whether every case has a best batch. Throws Refusal.
bool find_batches(Results& results, const RunContext& context, const BatchLimits& limits,
                  const std::optional<std::filesystem::path>& out,
                  std::unique_ptr<Observer> progress);

}  // namespace plugbench
