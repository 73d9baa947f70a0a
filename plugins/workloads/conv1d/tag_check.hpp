// Checks on the device, in every step, that the convolution ran on that step's own batch of the
// dataset `counter`.
#pragma once

#include <plugbench/graph.hpp>

namespace conv1d {

struct Expectation {
  bool replays_first_batch = false;
  // An output is the tag, times this, times the taps that lie within the signal. 0 where the
  // weights are not known, which leaves only the field of tags to check.
  double gain = 0;
  int64_t taps = 1;
};

// A value for each row. Their sum is the number of steps so far in which any row was wrong.
pb::Node count_wrong_batches(pb::Graph& graph, pb::Node signal, pb::Node tags,
                             const Expectation& expectation);

}  // namespace conv1d
