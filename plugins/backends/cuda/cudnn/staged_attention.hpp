// A call of attention as cuDNN gets it, between the kernels of our own that it needs.
#pragma once

#include "plugins/backends/cuda/cudnn/operation_graph.hpp"
#include "plugins/backends/cuda/cudnn/plan.hpp"
#include "plugins/backends/cuda/kernels/kernels.hpp"
#include "plugins/backends/ops/attention.hpp"

namespace gpu::cudnn {

// Its operands are numbered anew, and the workspace is buffer 0.
class StagedAttention {
 public:
  // 16 bytes of a 16-bit type.
  static constexpr int64_t row_alignment = 8;

  explicit StagedAttention(const engine::Attention& op);
  explicit StagedAttention(const engine::AttentionBackward& op);

  [[nodiscard]] const OperationGraph& graph() const { return graph_; }
  // At the start of the workspace, before the plan's own.
  [[nodiscard]] uint64_t temporary_bytes() const { return temporary_bytes_; }
  // Of the kernel's name.
  [[nodiscard]] std::string suffix() const;
  // Equal for two calls that one plan serves.
  [[nodiscard]] std::string signature() const;

  void queue(const Frame& frame, const Plan& plan) const;

 private:
  Tensor renumbered(Tensor tensor);
  engine::Attention renumbered(engine::Attention op);
  Tensor temporary(const pb::Shape& shape, PbType type);
  // Puts a dense copy in the place of each that cuDNN cannot read.
  void align(std::initializer_list<Tensor*> inputs);
  engine::Attention with_bias(engine::Attention op);

  std::vector<engine::BufferId> buffers_;  // the call's own, from buffer 1 on
  engine::Attention given_;
  engine::Attention in_bias_{};
  Tensor bias_;
  std::vector<Kernel> copies_;
  bool may_lack_keys_ = false;
  uint64_t temporary_bytes_ = 0;
  OperationGraph graph_;
};

}  // namespace gpu::cudnn
