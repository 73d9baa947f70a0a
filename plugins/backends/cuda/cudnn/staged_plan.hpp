// A plan for one form of a problem, with the copies through the workspace that make it compute the
// problem itself.
#pragma once

#include <optional>

#include "plugins/backends/cuda/cudnn/plan.hpp"
#include "plugins/backends/cuda/cudnn/repack.hpp"
#include "plugins/backends/device/device.hpp"

namespace gpu::cudnn {

class StagedPlan {
 public:
  StagedPlan(const Problem& problem, const Form& form, Plan plan);

  [[nodiscard]] int64_t samples() const { return samples_; }
  [[nodiscard]] uint64_t workspace_bytes() const { return workspace_bytes_; }
  // Computes samples() samples. The weights' gradient is added to that of the samples before them.
  void queue(const engine::Frame& frame, int64_t first_sample) const;

 private:
  struct Operand {
    engine::Tensor tensor;
    uint64_t sample_bytes = 0;  // 0 for weights
    bool is_result = false;
    std::optional<Repack> repack;  // if the plan sees a copy of it
    uint64_t copy_offset_bytes = 0;
  };

  Plan plan_;
  int64_t samples_;
  uint64_t workspace_bytes_;       // the plan's own comes first
  std::vector<Operand> operands_;  // x, w, y and perhaps the bias
};

}  // namespace gpu::cudnn
