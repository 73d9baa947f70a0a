// Attention and its gradient, as the operation graphs that cuDNN's fused engines recognise.
#pragma once

#include "plugins/backends/cuda/cudnn/operation_graph.hpp"
#include "plugins/backends/ops/attention.hpp"

namespace gpu::cudnn {

// In both, the mask is absent or an fp32 bias, and there is no `key_count` and no dropout. With
// `causal` there are as many keys as queries, or more keys and no bias.
OperationGraph attention_graph(const engine::Attention& op);

// The engine keeps two planar fp32 tensors of its own: one like `log_sums`, and one like q.
OperationGraph attention_gradient_graph(const engine::AttentionBackward& op,
                                        const engine::Tensor& row_sums,
                                        const engine::Tensor& dq_sums);

}  // namespace gpu::cudnn
