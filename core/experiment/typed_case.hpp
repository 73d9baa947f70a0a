// From resolved keys to the struct that the rest of the host reads.
#pragma once

#include <plugbench/options.hpp>

#include "core/experiment/case.hpp"

namespace plugbench {

// Leaves `id` and `swept` empty.
Case typed_case(const pb::Options::Map& values);

}  // namespace plugbench
