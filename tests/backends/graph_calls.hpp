// Stands between a network and the graph that it describes, to rename or record its calls.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

struct GraphCall {
  std::string op;
  std::string layer;
  std::vector<pb::Node> inputs;
  pb::Options attributes;
  pb::Node result;
};

// Runs `describe` on `graph`, with a prefix before each name that it gives to a layer.
void describe_with_prefix(pb::Graph& graph, const std::string& prefix,
                          const std::function<void(pb::Graph&)>& describe);

// The same network, which names each of its layers and lists its calls whenever it is described.
Network recorded(Network network, std::vector<GraphCall>& calls);

// As [result, op, layer, inputs, attributes]. Infinity is spelled as Python reads it.
std::string to_json(const GraphCall& call);
std::string to_json(const std::vector<double>& values);

}  // namespace testing
