// Replicas start from the same weights, and must end with the same, bit for bit.
#pragma once

#include "core/worker/model.hpp"
#include "core/worker/team.hpp"

namespace plugbench {

// Gives every replica the first one's weights.
void share_weights(Team& team, Model& model);
// Fails as PB_WRONG, on a replica whose trained weights are not the first one's.
void check_same_weights(Team& team, const Model& model, Repeat& repeat);

}  // namespace plugbench
