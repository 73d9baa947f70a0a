#include "plugins/backends/cuda/cudnn/staged_plan.hpp"

#include <algorithm>
#include <array>

namespace gpu::cudnn {

using engine::Tensor;

StagedPlan::StagedPlan(const Problem& problem, const Form& form, Plan plan)
    : plan_(std::move(plan)),
      samples_(form.problem.x.shape[0]),
      workspace_bytes_(engine::aligned(plan_.workspace_bytes())) {
  const bool is_slice = samples_ != problem.x.shape[0];
  const auto add = [&](Tensor tensor, const Tensor& copy, bool has_batch, bool is_result,
                       pb::Shape margin) {
    Operand& operand = operands_.emplace_back(tensor, 0, is_result);
    if (has_batch) {
      operand.sample_bytes = sample_bytes(tensor);
      tensor.shape[0] = samples_;
    }
    const bool is_summed = is_result && !has_batch && is_slice;
    if (!is_summed && copy.shape == tensor.shape && copy.type == tensor.type) {
      return;
    }
    if (is_result) {
      std::ranges::transform(margin, margin.begin(), std::negate<>());
    }
    operand.repack = is_result ? Repack(copy, tensor, margin) : Repack(tensor, copy, margin);
    operand.copy_offset_bytes = workspace_bytes_;
    workspace_bytes_ += engine::aligned(copy.bytes());
  };
  add(problem.x, form.problem.x, true, problem.pass == Pass::backward_data, form.margin);
  add(problem.w, form.problem.w, false, problem.pass == Pass::backward_weights, {});
  add(problem.y, form.problem.y, true, problem.pass == Pass::forward, {});
  if (form.problem.bias) {
    add(problem.bias, form.problem.bias, false, false, {});
  }
}

void StagedPlan::queue(const engine::Frame& frame, int64_t first_sample) const {
  const auto home = [&](const Operand& operand) -> void* {
    return frame.at<std::byte>(operand.tensor) + first_sample * operand.sample_bytes;
  };
  std::array<void*, 4> seen{};
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    seen[i] = operand.repack ? frame.workspace(operand.copy_offset_bytes) : home(operand);
    if (operand.repack && !operand.is_result) {
      operand.repack->queue(frame.context, home(operand), seen[i]);
    }
  }
  plan_.queue({seen[0], seen[1], seen[2], seen[3], frame.context.workspace});
  for (const Operand& operand : operands_) {
    if (operand.repack && operand.is_result) {
      operand.repack->queue(frame.context, frame.workspace(operand.copy_offset_bytes),
                            home(operand), operand.sample_bytes == 0 && first_sample > 0);
    }
  }
}

}  // namespace gpu::cudnn
