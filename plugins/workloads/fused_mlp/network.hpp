// The fused MLP as one custom layer that ends in the loss, with its expansion into dense layers.
#pragma once

#include <plugbench/graph.hpp>

namespace mlp {

void describe(pb::Graph& graph, const pb::Options& options);

}  // namespace mlp
