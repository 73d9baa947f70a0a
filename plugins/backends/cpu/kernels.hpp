// The CPU's kernel, or its candidates, for each operation.
#pragma once

#include "plugins/backends/engine/device.hpp"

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

inline uint64_t bytes_of(int64_t floats) {
  return static_cast<uint64_t>(floats) * sizeof(float);
}

// Calls `body` with a value of the C++ type of activations.
template <class Body>
void with_compute_type(PbType type, const Body& body) {
  pb::dispatch<float, pb::Bfloat16>(type, body);
}

Candidates make_candidates(const engine::ConvForward& op, const Target& target);
Candidates make_candidates(const engine::ConvBackwardData& op, const Target& target);
Candidates make_candidates(const engine::ConvBackwardWeights& op, const Target& target);
Candidates make_candidates(const engine::DenseForward& op, const Target& target);
Candidates make_candidates(const engine::DenseBackwardData& op, const Target& target);
Candidates make_candidates(const engine::DenseBackwardWeights& op, const Target& target);

Kernel make_kernel(const engine::Convert& op);
Kernel make_kernel(const engine::ActivationForward& op);
Kernel make_kernel(const engine::ActivationBackward& op);
Kernel make_kernel(const engine::MaxPoolForward& op);
Kernel make_kernel(const engine::MaxPoolBackward& op);
Kernel make_kernel(const engine::AveragePoolForward& op);
Kernel make_kernel(const engine::AveragePoolBackward& op);
Kernel make_kernel(const engine::BatchNormForward& op);
Kernel make_kernel(const engine::BatchNormBackward& op);
Kernel make_kernel(const engine::Dropout& op);
Kernel make_kernel(const engine::Add& op);
Kernel make_kernel(const engine::CopyChannels& op);
Kernel make_kernel(const engine::SoftmaxLoss& op);
Kernel make_kernel(const engine::ElementLoss& op);

// For convolutions with nothing folded in but the forward pass's bias and activation.
Candidates direct_candidates(const engine::ConvForward& op, const Target& target);
Candidates direct_candidates(const engine::ConvBackwardData& op, const Target& target);
Candidates direct_candidates(const engine::ConvBackwardWeights& op, const Target& target);

// For fp32, with the update folded in.
Kernel updating_weight_gradient(const engine::DenseBackwardWeights& op, int32_t threads);

// For fp32 and channels-last.
Kernel gemm_weight_gradient(const engine::ConvBackwardWeights& op, int32_t threads);
Kernel pool_forward(const engine::FoldedPool& pool, const Tensor& x, const Tensor& y);
Kernel pool_backward(const engine::FoldedPool& pool, const Tensor& dy, const Tensor& dx);

}  // namespace cpu
