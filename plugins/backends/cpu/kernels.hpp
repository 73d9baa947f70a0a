// The CPU's kernel, or its candidates, for each op. `accepts` says which fusions it wants.
#pragma once

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/argmax.hpp"
#include "plugins/backends/ops/attention.hpp"
#include "plugins/backends/ops/batch_norm.hpp"
#include "plugins/backends/ops/conv.hpp"
#include "plugins/backends/ops/cumulative_sum.hpp"
#include "plugins/backends/ops/dropout.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/loss.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/ops/normalize.hpp"
#include "plugins/backends/ops/pool.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/resample.hpp"
#include "plugins/backends/ops/rotary.hpp"
#include "plugins/backends/ops/scatter.hpp"
#include "plugins/backends/ops/softmax.hpp"
#include "plugins/backends/ops/stored.hpp"
#include "plugins/backends/ops/top_k.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/ops/write_slice.hpp"

namespace cpu {

using engine::Candidate;
using engine::Candidates;
using engine::Frame;
using engine::Kernel;
using engine::Tensor;

struct Target {
  bool training;
  int32_t threads;
  // Without it, oneDNN's GEMM is usually faster than its primitives for the same product.
  bool has_avx512;
  bool fast_algorithms;
};

// Elements in one task of a loop that is bound by memory.
constexpr int64_t grain = 16384;
// For such a loop whose tasks each keep sums or tables, and so should be few.
constexpr int64_t tasks_for_each_thread = 4;

inline uint64_t bytes_of(int64_t floats) {
  return static_cast<uint64_t>(floats) * sizeof(float);
}

// Whether all that are present can be read as channels-last.
inline bool are_channels_last(const engine::Tensors& operands) {
  return std::ranges::all_of(operands, [](const Tensor& operand) {
    return !operand || operand.is_in(engine::Layout::channels_last);
  });
}

// Calls `body` with a value of the C++ type of activations.
template <class Body>
void with_compute_type(PbType type, const Body& body) {
  pb::dispatch<float, pb::Bfloat16>(type, body);
}

bool accepts(const engine::ConvForward& op, const Target& target);
bool accepts(const engine::ConvBackwardData& op, const Target& target);
bool accepts(const engine::ConvBackwardWeights& op, const Target& target);
bool accepts(const engine::Matmul& op, const Target& target);
bool accepts(const engine::MaxPoolBackward& op, const Target& target);
bool accepts(const engine::BatchNormBackward& op, const Target& target);
inline bool accepts(const engine::ActivationBackward& op, const Target& /*target*/) {
  return is_simple_activation(op.activation.kind);
}
inline bool accepts(const engine::NormalizeBackward& op, const Target& /*target*/) {
  return !op.addend;
}
inline bool accepts(const engine::SoftmaxLoss& op, const Target& /*target*/) {
  return op.padding == 0;
}

Candidates make_candidates(const engine::ConvForward& op, const Target& target);
Candidates make_candidates(const engine::ConvBackwardData& op, const Target& target);
Candidates make_candidates(const engine::ConvBackwardWeights& op, const Target& target);
Candidates make_candidates(const engine::Matmul& op, const Target& target);
Candidates make_candidates(const engine::StoredMatmul& op, const Target& target);

Kernel make_kernel(const engine::Convert& op);
Kernel make_kernel(const engine::Elementwise& op);
Kernel make_kernel(const engine::ActivationBackward& op);
Kernel make_kernel(const engine::MaxPoolForward& op);
Kernel make_kernel(const engine::MaxPoolBackward& op);
Kernel make_kernel(const engine::AveragePoolForward& op);
Kernel make_kernel(const engine::AveragePoolBackward& op);
Kernel make_kernel(const engine::Dropout& op);
Kernel make_kernel(const engine::Resample& op);
Kernel make_kernel(const engine::Rotary& op);
Kernel make_kernel(const engine::Gather& op);
Kernel make_kernel(const engine::Argmax& op);
Kernel make_kernel(const engine::TopK& op);
Kernel make_kernel(const engine::WriteSlice& op);
Kernel make_kernel(const engine::CumulativeSum& op);
Kernel make_kernel(const engine::ElementLoss& op);

Kernel make_kernel(const engine::Attention& op, int32_t threads);
Kernel make_kernel(const engine::AttentionBackward& op, int32_t threads);
Kernel make_kernel(const engine::BatchNormForward& op, int32_t threads);
Kernel make_kernel(const engine::BatchNormBackward& op, int32_t threads);
Kernel make_kernel(const engine::Reduce& op, int32_t threads);
Kernel make_kernel(const engine::RoundRows& op, int32_t threads);
Kernel make_kernel(const engine::StoredGather& op, int32_t threads);
Kernel make_kernel(const engine::Scatter& op, int32_t threads);
Kernel make_kernel(const engine::ScatterAdd& op, int32_t threads);
Kernel make_kernel(const engine::Normalize& op, int32_t threads);
Kernel make_kernel(const engine::NormalizeBackward& op, int32_t threads);
Kernel make_kernel(const engine::Softmax& op, int32_t threads);
Kernel make_kernel(const engine::SoftmaxBackward& op, int32_t threads);
Kernel make_kernel(const engine::SoftmaxLoss& op, int32_t threads);

// What a product's fusions add to the name of its kernel.
std::string suffix_of(const engine::Matmul& op);
// For fp32 with no batch axes, at least 3 row-major rows, and a weight that is `constant`.
Kernel packed_product(const engine::Matmul& op, int32_t threads);
// For an update within one thread's task, with a workspace of PB_OPTIMIZER_WORKSPACE_BYTES.
Frame for_optimizer(Frame frame, void* workspace);
// For fp32 with no batch axes, and the update folded in.
Kernel updating_product(const engine::Matmul& op, int32_t threads);
// For a few rows, with no batch axes.
Kernel streaming_product(const engine::Matmul& op, int32_t threads);

}  // namespace cpu
