// Runs a plugin's description of its network.
#pragma once

#include <plugbench/abi/layer.h>

#include "plugins/backends/graph/definition.hpp"

namespace engine {

// Checks the description, and infers every shape. The graph holds both phases.
Graph describe(const PbNetworkInterface& network, const PbModelRequest& request,
               const Formats& formats);

struct CapturedLayer {
  const PbLayerInterface* table = nullptr;
  std::shared_ptr<void> self;
  std::string scope;  // what the names of its parameters and of its expansion's layers start with
};
// Runs the description as far as the custom layer of that ordinal, and returns it, not yet planned.
CapturedLayer capture_layer(const PbNetworkInterface& network, const PbModelRequest& request,
                            const Formats& formats, size_t ordinal);

}  // namespace engine
