// All that must stay the same for repeats to count as observations of one thing.
#pragma once

#include <string>
#include <vector>

#include "core/report/results.hpp"

namespace plugbench {

// Keys are phrases for people, such as "batch_size" or "the SHA-256 of fcn.so".
struct Conditions {
  Properties shared;
  std::vector<std::pair<std::string, Properties>> cases;  // by id, in the experiment's order
};

// Of cases that are placed and have not run. All text is valid UTF-8.
Conditions conditions_of(const Results& results);

// A phrase for each change. One that several cases share is given once.
std::vector<std::string> changes_between(const Conditions& before, const Conditions& now);

}  // namespace plugbench
