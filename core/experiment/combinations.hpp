// The rules among several of the host's keys, which no one key's schema can state.
#pragma once

#include <map>
#include <plugbench/options.hpp>
#include <string>

#include "core/experiment/node.hpp"

namespace plugbench {

// Where a key's winning value comes from. A later layer has a higher rank.
struct Origin {
  Place place;
  ptrdiff_t rank = 0;
};

// `origins` has each of the host's keys that `values` has. Forgets the options of a schedule that a
// later layer replaced by one of another type, and refuses keys that make no sense together.
void check_combinations(pb::Options::Map& values, const std::map<std::string, Origin>& origins);

}  // namespace plugbench
