// An encoding as a layer of its own, for the unfused network: on every device and in every type.
#pragma once

#include <plugbench/layer.hpp>

#include "encoding.hpp"

namespace mlp {

pb::Node encode(pb::Graph& graph, pb::Node points, const Encoding& encoding);

// For an encoding whose table_size() is not 0.
inline pb::LayerParameter table_parameter(const Encoding& encoding) {
  return {"grid.weight", {encoding.table_size()}, pb::uniform(1e-4)};
}

}  // namespace mlp
