// Resampling. A thread sums the taps of one element of the result, so neighbouring threads read
// neighbouring values of each tap's row.
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

struct ResampledAxis {
  int64_t from;
  Divisor to;
  Divisor inner;
  int64_t taps;
};

__global__ void resample_kernel(ResampledAxis axis, int64_t count, const int64_t* indices,
                                const float* weights, Array x, Array y) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < count; i += index_stride()) {
    const int64_t line = axis.inner.wide_quotient(i);
    const int64_t outer = axis.to.wide_quotient(line);
    const int64_t first = (line - outer * axis.to.value()) * axis.taps;
    const int64_t start = i + (outer * axis.from - line) * axis.inner.value();
    Floats<1> sum;
    sum.lanes[0] = 0;
#pragma unroll 1
    for (int64_t at = first; at < first + axis.taps; ++at) {
      if (weights[at] != 0) {
        sum.lanes[0] += weights[at] * x.load<1>(start + indices[at] * axis.inner.value()).lanes[0];
      }
    }
    y.store(i, sum);
  }
}

}  // namespace

Kernel make_kernel(const engine::Resample& op) {
  const ResampledAxis axis{op.x.shape[1], Divisor(op.y.shape[1]), Divisor(op.y.shape[2]),
                           op.indices.shape[1]};
  return {"resample", [=](const Frame& frame) {
            queue_kernel(frame.context, resample_kernel, grid_for(op.y.count()), axis, op.y.count(),
                         frame.at<int64_t>(op.indices), frame.at<float>(op.weights),
                         array_of(frame, op.x), array_of(frame, op.y));
          }};
}

}  // namespace gpu
