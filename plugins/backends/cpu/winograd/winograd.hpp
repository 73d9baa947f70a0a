// Convolutions by Winograd's algorithm, which problem.hpp describes.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu::winograd {

// Plain filters of 3x3, or of any depth by 3x3, at stride 1.
bool applies(const engine::Window& window);

// In fp32 and channels-last, with no addend.
Candidates candidates(const engine::ConvForward& op, const Target& target);
Candidates candidates(const engine::ConvBackwardData& op, const Target& target);
Candidates candidates(const engine::ConvBackwardWeights& op, const Target& target);

}  // namespace cpu::winograd
