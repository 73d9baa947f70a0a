// Softmax and its gradient, with a block for each row.
#include "plugins/backends/cuda/kernels/rows.cuh"

namespace gpu {
namespace {

template <int N>
__global__ void softmax_kernel(Rows rows, Array x, Array y) {
  await_previous_kernel();
  float largest = -INFINITY;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    const Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      largest = fmaxf(largest, values.lanes[n]);
    }
  });
  largest = Rows::maximum_over_block(largest);
  // A row with nothing kept then has a total of 0, and not NaN.
  largest = largest == -INFINITY ? 0 : largest;
  const float total = rows.sum<N>(x, [=](float v) { return expf(v - largest); });
  const float factor = total == 0 ? 0 : 1 / total;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = expf(values.lanes[n] - largest) * factor;
    }
    y.store(at, values);
  });
}

template <int N>
__global__ void softmax_gradient_kernel(Rows rows, Array y, Array dy, Array dx) {
  await_previous_kernel();
  float total = 0;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    const Floats<N> shares = y.load<N>(at);
    const Floats<N> gradient = dy.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      total += shares.lanes[n] * gradient.lanes[n];
    }
  });
  total = Rows::sum_over_block(total);
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    Floats<N> values = y.load<N>(at);
    const Floats<N> gradient = dy.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] *= gradient.lanes[n] - total;
    }
    dx.store(at, values);
  });
}

}  // namespace

Kernel make_kernel(const engine::Softmax& op) {
  return {"softmax", [op](const Frame& frame) {
            Rows(op.x).queue(frame, softmax_kernel<quad>, softmax_kernel<1>, array_of(frame, op.x),
                             array_of(frame, op.y));
          }};
}

Kernel make_kernel(const engine::SoftmaxBackward& op) {
  return {"softmax gradient", [op](const Frame& frame) {
            Rows(op.y).queue(frame, softmax_gradient_kernel<quad>, softmax_gradient_kernel<1>,
                             array_of(frame, op.y), array_of(frame, op.dy), array_of(frame, op.dx));
          }};
}

}  // namespace gpu
