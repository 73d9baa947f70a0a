// Reads a results.json of any format up to this version's, and trusts nothing in it.
#pragma once

#include "core/host/results/results.hpp"

namespace plugbench {

// Takes a run's folder, or the file itself. Throws Refusal, naming the file, where it is missing,
// damaged or of a newer format. Every number that it reads is finite, losses excepted.
Results read_results(const std::filesystem::path& path);

}  // namespace plugbench
