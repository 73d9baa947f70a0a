// The kernels that keep a step's scalars, so that the host never has to read them.
#include "plugins/backends/cuda/kernels/grid_sum.cuh"

namespace gpu {
namespace {

__global__ void begin_kernel(engine::StepBlock* block, int64_t step, float rate_factor,
                             bool training) {
  await_previous_kernel();
  block->begin(step, rate_factor, training);
}

__global__ void adjust_kernel(engine::StepBlock* block) {
  await_previous_kernel();
  block->adjust_loss_scale();
}

template <int N>
__global__ void check_kernel(int64_t count, const float* values, engine::StepBlock* block) {
  await_previous_kernel();
  bool finite = true;
  for (int64_t i = first_index() * N; i < count; i += index_stride() * N) {
    const Floats<N> loaded = load<N>(values + i);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      finite = finite && std::isfinite(loaded.lanes[n]);
    }
  }
  // Threads may race here, but all write the same value.
  if (!finite) {
    block->state.skip = 1;
  }
}

__global__ void squares_kernel(int64_t count, const float* values, const engine::StepBlock* block,
                               ScalarSum sum) {
  await_previous_kernel();
  const float scale = block->state.gradient_scale;
  float total = 0;
  for (int64_t i = first_index(); i < count; i += index_stride()) {
    const float value = scale * values[i];
    total += value * value;
  }
  sum.add(total);
}

__global__ void clip_kernel(engine::StepBlock* block, double norm) {
  await_previous_kernel();
  block->clip_gradients(norm);
}

pb::cuda::Grid one_thread() {
  return {dim3(1), dim3(1)};
}

}  // namespace

void queue_begin_step(const PbContext& context, engine::StepBlock* block, int64_t step,
                      float rate_factor, bool training) {
  queue_kernel(context, begin_kernel, one_thread(), block, step, rate_factor, training);
}

Kernel make_kernel(const engine::CheckFinite& op) {
  return {"check finite", [op](const Frame& frame) {
            const int64_t count = op.gradient.count();
            const bool wide = count % 4 == 0;
            queue_kernel(frame.context, wide ? check_kernel<4> : check_kernel<1>,
                         grid_for(wide ? count / 4 : count), count, frame.at<float>(op.gradient),
                         frame.block);
          }};
}

Kernel make_kernel(const engine::AdjustLossScale& /*op*/) {
  return {"adjust loss scale", [](const Frame& frame) {
            queue_kernel(frame.context, adjust_kernel, one_thread(), frame.block);
          }};
}

Kernel make_kernel(const engine::AddSquares& op) {
  return ScalarSum::kernel("sum of squares", [op](const Frame& frame) {
    const int64_t count = op.gradient.count();
    queue_kernel(frame.context, squares_kernel, ScalarSum::grid(count), count,
                 frame.at<float>(op.gradient), frame.block,
                 ScalarSum(frame, &frame.block->gradient_squares, 1));
  });
}

Kernel make_kernel(const engine::ClipGradients& op) {
  return {"clip gradients", [op](const Frame& frame) {
            queue_kernel(frame.context, clip_kernel, one_thread(), frame.block, op.norm);
          }};
}

}  // namespace gpu
