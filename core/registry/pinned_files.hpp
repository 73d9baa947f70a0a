// Checks an experiment's pins while no plugin has been loaded, not even by a probe.
#pragma once

#include <span>

#include "core/experiment/experiment.hpp"
#include "core/registry/search.hpp"

namespace plugbench {

// Throws Refusal unless each hash is that of some file in the search folders. Which component a
// file offers only a probe can tell, so read_experiment checks that afterwards.
void require_pinned_files(std::span<const Pin> pins, const Search& search);

}  // namespace plugbench
