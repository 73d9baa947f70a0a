// On a GPU, the update of a bias costs little but its launch. So small weights are laid side by
// side in memory, and one call of the optimizer updates several.
#pragma once

#include <plugbench/abi/model.h>

#include "plugins/backends/device/program.hpp"

namespace engine {

// Whether the optimizer is sgd or adam, with the options and the state of the bundled one.
bool has_bundled_rule(const PbModelRequest& request);

// Whether the weight with this gradient may be joined with others.
bool may_join(const PbModelRequest& request, const Tensor& gradient);

// Moves the weights that are alike side by side, and gives one call for each such group.
std::vector<UpdateCall> join(const std::vector<UpdateCall>& calls, Buffers& buffers);

}  // namespace engine
