// Each operation in plain fp64 loops. They take operands of any type and layout, so they can stand
// in for any other back end's kernel.
#pragma once

#include "plugins/backends/reference/values.hpp"

namespace reference {

using engine::Frame;

engine::Kernel make_kernel(const engine::Operation& operation);

void run(const Frame& frame, const engine::Convert& op);
void run(const Frame& frame, const engine::ConvForward& op);
void run(const Frame& frame, const engine::ConvBackwardData& op);
void run(const Frame& frame, const engine::ConvBackwardWeights& op);
void run(const Frame& frame, const engine::DenseForward& op);
void run(const Frame& frame, const engine::DenseBackwardData& op);
void run(const Frame& frame, const engine::DenseBackwardWeights& op);
void run(const Frame& frame, const engine::ActivationForward& op);
void run(const Frame& frame, const engine::ActivationBackward& op);
void run(const Frame& frame, const engine::MaxPoolForward& op);
void run(const Frame& frame, const engine::MaxPoolBackward& op);
void run(const Frame& frame, const engine::AveragePoolForward& op);
void run(const Frame& frame, const engine::AveragePoolBackward& op);
void run(const Frame& frame, const engine::BatchNormForward& op);
void run(const Frame& frame, const engine::BatchNormBackward& op);
void run(const Frame& frame, const engine::Dropout& op);
void run(const Frame& frame, const engine::Add& op);
void run(const Frame& frame, const engine::CopyChannels& op);
void run(const Frame& frame, const engine::SoftmaxLoss& op);
void run(const Frame& frame, const engine::ElementLoss& op);

}  // namespace reference
