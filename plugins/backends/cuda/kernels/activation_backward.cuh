// An activation's gradient and its layer's bias gradient, in one pass; see channel_sums.cuh. What
// becomes of the gradient is left to a sink:
//
//   struct Sink { __device__ void operator()(const Site& at, const Floats<N>& gradient) const; };
#pragma once

#include "plugins/backends/cuda/kernels/channel_sums.cuh"

namespace gpu {

template <class T, int N, class Sink>
struct ActivationGradient {
  static constexpr int count = 1;
  engine::Function kind;
  float parameter;
  const T* y;
  const T* dy;
  Sink sink;

  __device__ void operator()(const Site& at, Floats<N>* sums) const {
    Floats<N> gradient = load<N>(dy + at.offset);
    if (kind != engine::Function::none) {
      const Floats<N> output = load<N>(y + at.offset);
      // ReLU has a loop of its own, since it is cheaper than the jump that would find it.
      if (kind == engine::Function::relu) {
        scale(engine::Function::relu, output, gradient);
      } else {
        scale(kind, output, gradient);
      }
    }
    sink(at, gradient);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      sums[0].lanes[n] += gradient.lanes[n];
    }
  }

  __device__ void scale(engine::Function fixed, const Floats<N>& output,
                        Floats<N>& gradient) const {
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      gradient.lanes[n] *= engine::slope_at_output(fixed, parameter, output.lanes[n]);
    }
  }
};

struct WriteBiasGradient {
  float* dbias;
  __device__ void operator()(int64_t channel, const float* sums) const { dbias[channel] = sums[0]; }
};

// `extent` is that of dy, and sink_in(frame) gives the sink, which stands in for dx.
template <class T, int N, class SinkIn>
Kernel activation_backward(const engine::ActivationBackward& op, const engine::Extent& extent,
                           const SinkIn& sink_in) {
  const SumTiling tiling(extent, N);
  const auto run = [=](const Frame& frame) {
    queue_channel_sums<N>(frame, tiling, op.dbias ? frame.workspace<float>() : nullptr,
                          ActivationGradient<T, N, decltype(sink_in(frame))>{
                              op.activation.kind, static_cast<float>(op.activation.parameter),
                              frame.at<T>(op.y), frame.at<T>(op.dy), sink_in(frame)},
                          WriteBiasGradient{frame.at<float>(op.dbias)});
  };
  return {op.name(), run, op.dbias ? tiling.workspace_bytes(1) : 0,
          op.dbias ? tiling.cache_bytes() : 0};
}

}  // namespace gpu
