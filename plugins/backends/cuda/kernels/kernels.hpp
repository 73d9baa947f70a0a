// The back end's own kernels: every operation but convolutions and dense layers.
#pragma once

#include "plugins/backends/engine/device.hpp"

namespace gpu {

using engine::Frame;
using engine::Kernel;
using engine::Tensor;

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
Kernel make_kernel(const engine::CheckFinite& op);
Kernel make_kernel(const engine::AdjustLossScale& op);
Kernel make_kernel(const engine::AddSquares& op);
Kernel make_kernel(const engine::ClipGradients& op);

// y = activation(y + bias), in place, for what a library could not fuse. The bias, which has y's
// type, may be absent. Queues nothing if there is nothing to do.
void queue_epilogue(const Frame& frame, const Tensor& y, const Tensor& bias,
                    engine::Activation activation);

void queue_begin_step(const PbContext& context, engine::StepBlock* block, int64_t step,
                      float rate_factor, bool training);

}  // namespace gpu
