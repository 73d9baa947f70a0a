// The check that options which the schema allows are served, or refused with a message.
#pragma once

#include <functional>

#include "core/check/checks.hpp"

namespace plugbench::check {

// Calls `create` with one option changed at a time: to each of its choices, to the other truth
// value, to its least number, and to a path that is absent. `create` may throw pb::Error.
Finding try_edges(const Component& component, const pb::Options& usual,
                  const std::filesystem::path& scratch_folder,
                  const std::function<void(const pb::Options&)>& create);

}  // namespace plugbench::check
