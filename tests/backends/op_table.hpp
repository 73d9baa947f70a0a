// The one table of op cases. It serves the gradient checks, the comparison with PyTorch, every back
// end's agreement with the reference, the planted faults and the random graphs. Each case puts a
// layer with weights before its op, so that the weights' gradients check the op's own data
// gradient.
//
// A new op needs one `row` in a file of op_table/.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

using Body = std::function<pb::Node(pb::Graph&, pb::Node)>;

struct OpCase {
  std::string name;
  Network network;
  // False where the gradient is by definition not that of the loss.
  bool differentiable = true;
  // The part that a random graph can take in, if there is one. It reads no field of the dataset.
  Body body;
};

const std::vector<OpCase>& op_table();

// A case's network: `body` between a layer with weights and a classifier.
Network around(const pb::Shape& shape, const Body& body, int64_t batch = 3);

// A constant whose values are spread over a range, and depend on its shape alone.
pb::Node noise(pb::Graph& g, const pb::Shape& shape, double least = -1, double most = 1);

// Whole networks, for a few steps of training.
Network small_fcn();
Network small_conv_net();

}  // namespace testing
