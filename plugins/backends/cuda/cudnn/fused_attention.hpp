// Attention and its gradient through cuDNN's fused engines, which never store the scores.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/attention.hpp"

namespace gpu {

// Must outlive the candidates and the kernels that it gives. `Op` is engine::Attention or
// engine::AttentionBackward.
class FusedAttention {
 public:
  // For the current device.
  explicit FusedAttention(cudaStream_t stream);
  ~FusedAttention();

  // Whether cuDNN builds a plan for it on this GPU. The mask need not be broadcast yet.
  template <class Op>
  bool has_plan(const Op& op, const engine::Settings& settings);
  template <class Op>
  engine::Candidates candidates(const Op& op, const engine::Settings& settings);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpu
