// Convolutions by Winograd's algorithm, which problem.hpp describes.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/winograd/problem.hpp"

namespace cpu::winograd {

// Plain filters of 3x3, or of any depth by 3x3, at stride 1.
bool applies(const engine::Window& window);

// Channels-last, with a simple activation, and with weights and biases in fp32. The other operands
// may be bf16. Only the forward pass takes an addend.
Candidates candidates(const engine::ConvForward& op, const Target& target);
Candidates candidates(const engine::ConvBackwardData& op, const Target& target);
Candidates candidates(const engine::ConvBackwardWeights& op, const Target& target);

// One of those, for a picture and weights that are constant.
Candidate with_few_tiles(const engine::ConvForward& op, const Problem& problem, int32_t threads);

}  // namespace cpu::winograd
