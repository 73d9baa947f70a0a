// The one table of op cases. It serves the gradient checks and every back end's agreement with the
// reference. Each case puts a layer with weights before its op, so that the weights' gradients
// check the op's own data gradient.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

struct OpCase {
  std::string name;
  Network network;
  // False where the gradient is by definition not that of the loss.
  bool differentiable = true;
};

const std::vector<OpCase>& op_table();

// A case's network: `body` between a layer with weights and a classifier.
using Body = std::function<pb::Node(pb::Graph&, pb::Node)>;
Network around(const pb::Shape& shape, const Body& body, int64_t batch = 3);

// Whole networks, for a few steps of training.
Network small_fcn();
Network small_conv_net();

}  // namespace testing
