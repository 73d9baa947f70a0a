// `plugbench describe PATH`: what a model's file holds, and what running it would take.
#pragma once

#include "core/tools/load_experiment/load_experiment.hpp"

namespace plugbench {

// Prints the description, and with `out` also writes description.json there. Allocates and runs
// nothing. Returns whether the model can run. Throws NoModelTakesIt, other Refusals and
// Interrupted.
bool describe_file(const std::filesystem::path& path, Overrides overrides, const Search& search,
                   const std::optional<std::filesystem::path>& out);

}  // namespace plugbench
