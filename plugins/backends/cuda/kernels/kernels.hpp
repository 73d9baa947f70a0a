// The back end's own kernels: every op but convolutions, matrix products and attention.
#pragma once

#include <numeric>
#include <optional>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/argmax.hpp"
#include "plugins/backends/ops/batch_norm.hpp"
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
#include "plugins/backends/ops/step_state.hpp"
#include "plugins/backends/ops/stored.hpp"
#include "plugins/backends/ops/top_k.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/ops/write_slice.hpp"

namespace gpu {

using engine::Frame;
using engine::Kernel;
using engine::Tensor;

// Whether each row of a view, which runs along its last axis, starts and ends on such a multiple.
inline bool has_rows_aligned_to(const Tensor& tensor, int64_t elements) {
  const pb::Shape strides = tensor.strides();
  int64_t common = std::gcd(tensor.offset, tensor.shape.back());
  for (size_t axis = 0; axis + 1 < strides.size(); ++axis) {
    common = std::gcd(common, tensor.shape[axis] > 1 ? strides[axis] : 0);
  }
  return common % elements == 0;
}

Kernel make_kernel(const engine::Convert& op);
Kernel make_kernel(const engine::Elementwise& op);
Kernel make_kernel(const engine::ActivationBackward& op);
Kernel make_kernel(const engine::MaxPoolForward& op);
Kernel make_kernel(const engine::MaxPoolBackward& op);
Kernel make_kernel(const engine::AveragePoolForward& op);
Kernel make_kernel(const engine::AveragePoolBackward& op);
Kernel make_kernel(const engine::BatchNormForward& op);
Kernel make_kernel(const engine::BatchNormBackward& op);
Kernel make_kernel(const engine::Dropout& op);
Kernel make_kernel(const engine::Gather& op);
Kernel make_kernel(const engine::StoredGather& op);
Kernel make_kernel(const engine::StoredMatmul& op);
Kernel make_kernel(const engine::Scatter& op);
Kernel make_kernel(const engine::ScatterAdd& op);
Kernel make_kernel(const engine::WriteSlice& op);
Kernel make_kernel(const engine::Argmax& op);
Kernel make_kernel(const engine::TopK& op);
Kernel make_kernel(const engine::CumulativeSum& op);
Kernel make_kernel(const engine::Resample& op);
Kernel make_kernel(const engine::Rotary& op);
Kernel make_kernel(const engine::Reduce& op);
Kernel make_kernel(const engine::Normalize& op);
Kernel make_kernel(const engine::NormalizeBackward& op);
Kernel make_kernel(const engine::Softmax& op);
Kernel make_kernel(const engine::SoftmaxBackward& op);
Kernel make_kernel(const engine::SoftmaxLoss& op);
Kernel make_kernel(const engine::ElementLoss& op);
Kernel make_kernel(const engine::CheckFinite& op);
Kernel make_kernel(const engine::AdjustLossScale& op);
Kernel make_kernel(const engine::AddSquares& op);
Kernel make_kernel(const engine::ClipGradients& op);

bool has_kernel_for(const engine::ActivationBackward& op);
bool has_kernel_for(const engine::StoredMatmul& op);

// Each of these takes only some operands, for which it is faster than the general way.
std::optional<Kernel> make_gated_kernel(const engine::Elementwise& op);
std::optional<Kernel> make_short_row_kernel(const engine::Normalize& op);
std::optional<Kernel> make_short_row_kernel(const engine::NormalizeBackward& op);
std::optional<Kernel> make_one_row_kernel(const engine::Matmul& op);

// y = activation(y + bias), in place, for what a library could not fuse. The activation is a simple
// one. The bias, which has y's type, may be absent. Queues nothing if there is nothing to do.
void queue_epilogue(const Frame& frame, const Tensor& y, const Tensor& bias,
                    engine::Activation activation);

// As engine::Device's.
void queue_checksum(const PbContext& context, const void* source, uint64_t bytes, uint64_t* sum);
void queue_pattern_pass(const PbContext& context, const engine::PatternPass& pass);
void queue_begin_step(const PbContext& context, engine::StepBlock* block, int64_t step,
                      float rate_factor, bool training);

}  // namespace gpu
