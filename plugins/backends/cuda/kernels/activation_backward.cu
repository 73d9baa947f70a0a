// An activation's gradient and its layer's bias gradient, in one pass; see channel_sums.cuh.
#include "plugins/backends/cuda/kernels/channel_sums.cuh"

namespace gpu {
namespace {

template <class T, int N>
struct Gradient {
  static constexpr int count = 1;
  engine::Curve curve;
  float parameter;
  const T* y;
  const T* dy;
  T* dx;

  __device__ void operator()(int64_t offset, int64_t /*channel*/, Floats<N>* sums) const {
    Floats<N> gradient = load<N>(dy + offset);
    if (curve != engine::Curve::none) {
      const Floats<N> output = load<N>(y + offset);
      // ReLU has a loop of its own, since it is cheaper than the jump that would find it.
      if (curve == engine::Curve::relu) {
        scale(engine::Curve::relu, output, gradient);
      } else {
        scale(curve, output, gradient);
      }
      store(gradient, dx + offset);
    }
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      sums[0].lanes[n] += gradient.lanes[n];
    }
  }

  __device__ void scale(engine::Curve kind, const Floats<N>& output, Floats<N>& gradient) const {
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      gradient.lanes[n] *= engine::slope_at_output(kind, parameter, output.lanes[n]);
    }
  }
};

struct WriteSum {
  float* dbias;
  __device__ void operator()(int64_t channel, const float* sums) const { dbias[channel] = sums[0]; }
};

template <class T, int N>
Kernel with(const engine::ActivationBackward& op, Lanes<T, N> /*lanes*/) {
  const SumTiling tiling(op.dy.extent(), N);
  return {op.name(),
          [op, tiling](const Frame& frame) {
            queue_channel_sums<N>(
                frame.context, tiling, op.dbias ? frame.workspace<float>() : nullptr,
                Gradient<T, N>{op.activation.curve, static_cast<float>(op.activation.parameter),
                               frame.at<T>(op.y), frame.at<T>(op.dy), frame.at<T>(op.dx)},
                WriteSum{frame.at<float>(op.dbias)});
          },
          op.dbias ? tiling.workspace_bytes(1) : 0};
}

}  // namespace

Kernel make_kernel(const engine::ActivationBackward& op) {
  Kernel kernel;
  with_lanes(op.dy.type, run_of(op.dy.extent()), [&](auto lanes) { kernel = with(op, lanes); });
  return kernel;
}

}  // namespace gpu
