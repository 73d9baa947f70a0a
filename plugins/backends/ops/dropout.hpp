// Dropout.
#pragma once

#include <plugbench/random.hpp>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "dropout" keeps the element of row-major index i, times 1 / (1 - rate), where
// random.fork(step).uniform(first_index + i) >= rate. It is its own backward pass. x and y are
// dense, in the compute type and one layout, and may be at one address.
struct Dropout {
  float rate;
  pb::Random random;
  int64_t first_index;
  Tensor x, y;

  static Dropout of(const Call& call);
};

}  // namespace engine
