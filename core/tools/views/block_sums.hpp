// A transformer has hundreds of kernels, but only one block's worth of different ones.
#pragma once

#include "core/host/results/results.hpp"

namespace plugbench {

// Adds up the kernels that do the same work in the same way, and whose names differ only in a
// block's number: h.0.mlp and h.1.mlp become "h.*.mlp (2 blocks)". Each sum takes the place of its
// first kernel.
std::vector<LayerResult> sum_over_blocks(const std::vector<LayerResult>& layers);

}  // namespace plugbench
