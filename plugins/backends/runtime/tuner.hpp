// Picks one of a call's candidates.
#pragma once

#include <map>

#include "plugins/backends/device/program.hpp"

namespace engine {

struct Choices {
  // The candidate's name for each signature that has several, after "train " or "infer ", and under
  // "declined KEY" and "failed KEY" why others could not be timed. The key "*" gives a number n
  // instead, and takes the n-th candidate of every step, or the nearest that builds: that is how
  // tests reach them all.
  std::map<std::string, std::string> made;
  bool tuning = false;  // time the candidates, and add to `made`
};

// Takes the choice made for the call's signature, or makes it by timing, or else takes the first
// candidate that builds.
Kernel choose(Device& device, const Call& call, const Settings& settings, Choices& choices);

}  // namespace engine
