// Direct convolutions. None of them takes a folded pool, or a gradient back through an epilogue.
#pragma once

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {

// In any type and layout, with no addend.
Kernel by_onednn(const engine::ConvForward& op, const Target& target);
Kernel by_onednn(const engine::ConvBackwardData& op, const Target& target);
Kernel by_onednn(const engine::ConvBackwardWeights& op, const Target& target);

// In fp32 and channels-last.
Kernel by_product(const engine::ConvForward& op, int32_t threads);
Kernel by_product(const engine::ConvBackwardData& op, int32_t threads);
Kernel by_product(const engine::ConvBackwardWeights& op, int32_t threads);

// In fp32 and channels-last, for weights that are constant.
Kernel indirect(const engine::ConvForward& op, int32_t threads);

// In fp32 and channels-last, with one input and one output in each group, and no addend.
Kernel depthwise(const engine::ConvForward& op, int32_t threads);
Kernel depthwise(const engine::ConvBackwardData& op, int32_t threads);
Kernel depthwise(const engine::ConvBackwardWeights& op, int32_t threads);

}  // namespace cpu
