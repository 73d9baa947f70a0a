// The check of each operation, from its definition in engine/operations.hpp. Each runs the kernel.
#pragma once

#include "plugins/backends/verification/inspection.hpp"

namespace verification {

void check(const engine::Convert& op, Inspection& inspection);
void check(const engine::ConvForward& op, Inspection& inspection);
void check(const engine::ConvBackwardData& op, Inspection& inspection);
void check(const engine::ConvBackwardWeights& op, Inspection& inspection);
void check(const engine::DenseForward& op, Inspection& inspection);
void check(const engine::DenseBackwardData& op, Inspection& inspection);
void check(const engine::DenseBackwardWeights& op, Inspection& inspection);
void check(const engine::ActivationForward& op, Inspection& inspection);
void check(const engine::ActivationBackward& op, Inspection& inspection);
void check(const engine::MaxPoolForward& op, Inspection& inspection);
void check(const engine::MaxPoolBackward& op, Inspection& inspection);
void check(const engine::AveragePoolForward& op, Inspection& inspection);
void check(const engine::AveragePoolBackward& op, Inspection& inspection);
void check(const engine::BatchNormForward& op, Inspection& inspection);
void check(const engine::BatchNormBackward& op, Inspection& inspection);
void check(const engine::Dropout& op, Inspection& inspection);
void check(const engine::Add& op, Inspection& inspection);
void check(const engine::CopyChannels& op, Inspection& inspection);
void check(const engine::SoftmaxLoss& op, Inspection& inspection);
void check(const engine::ElementLoss& op, Inspection& inspection);
void check(const engine::CheckFinite& op, Inspection& inspection);
void check(const engine::AdjustLossScale& op, Inspection& inspection);
void check(const engine::AddSquares& op, Inspection& inspection);
void check(const engine::ClipGradients& op, Inspection& inspection);
void check(const engine::UpdateCall& op, Inspection& inspection);

// What an update is checked against.
enum class UpdateOracle {
  formula,     // the published rule of a bundled optimizer, in fp64
  its_own,     // the plugin's code on the host, an element at a time
  unavailable  // it needs the whole tensor, or has no code for the host
};
UpdateOracle update_oracle_of(const PbModelRequest& request);

// Expects the weight, its state and its copy at each index, given the gradient there.
void expect_update(const engine::WeightUpdate& update, const std::map<int64_t, Estimate>& gradients,
                   Inspection& inspection);

}  // namespace verification
