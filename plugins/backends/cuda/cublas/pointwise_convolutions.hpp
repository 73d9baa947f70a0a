// A convolution with a window of one element, in channels-last order, is a product of matrices with
// a row for each pixel. cuBLASLt is often faster at it than cuDNN, and can add to its result.
#pragma once

#include "plugins/backends/ops/conv.hpp"
#include "plugins/backends/ops/matmul.hpp"

namespace gpu {

// Nothing for any other convolution.
std::optional<engine::Matmul> as_product(const engine::ConvForward& op);
std::optional<engine::Matmul> as_product(const engine::ConvBackwardData& op);
std::optional<engine::Matmul> as_product(const engine::ConvBackwardWeights& op);

}  // namespace gpu
