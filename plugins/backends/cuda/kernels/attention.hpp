// Our own kernels for attention: all of it while decoding, and its mask where cuDNN does the rest.
#pragma once

#include "plugins/backends/cuda/kernels/kernels.hpp"
#include "plugins/backends/ops/attention.hpp"

namespace gpu {

// Whether it has few enough queries for the next, and no dropout. That kernel gives no `log_sums`.
bool is_decoding(const engine::Attention& op);
Kernel make_decoding_kernel(const engine::Attention& op);

// Writes what the op's mask, `key_count` and `causal` add to each score. `bias` is planar fp32, as
// [batch, heads, queries, keys or more], with 1 for any of the first three that makes no
// difference. A hidden score gets a huge, finite number, with which no softmax can make a NaN.
void queue_attention_bias(const Frame& frame, const engine::Attention& op, const Tensor& bias);

// Gives y and `log_sums` the 0 that the op promises for a query with no key.
void queue_clear_keyless_queries(const Frame& frame, const engine::Attention& op);

}  // namespace gpu
