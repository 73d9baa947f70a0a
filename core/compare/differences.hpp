// What differs between the sides, other than their times.
#pragma once

#include "core/compare/pairing.hpp"

namespace plugbench {

// The machine, the variables, the plugins and the libraries that were loaded.
std::vector<Difference> environment_differences(const std::vector<StoredResults>& baselines,
                                                const StoredResults& candidate);
// The device and the config. A difference that several cases share is listed once.
std::vector<Difference> case_differences(const std::vector<Pairing>& pairings);

}  // namespace plugbench
