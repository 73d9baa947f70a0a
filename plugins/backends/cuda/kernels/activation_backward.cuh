// An activation's gradient and its layer's bias gradient, in one pass; see channel_sums.cuh. What
// becomes of the gradient is left to a sink:
//
//   struct Sink { __device__ void operator()(const Site& at, const Floats<N>& gradient) const; };
#pragma once

#include "plugins/backends/cuda/kernels/channel_sums.cuh"

namespace gpu {

// Of a simple activation, from its output.
struct SimpleSlope {
  engine::Function kind;
  float parameter;

  template <int N>
  __device__ void scale(const Floats<N>& y, Floats<N>& gradient) const {
    const auto in_all_lanes = [&](engine::Function fixed) {
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        gradient.lanes[n] *= engine::slope_at_output(fixed, parameter, y.lanes[n]);
      }
    };
    // These have loops of their own, since they are cheaper than the jump that would find them.
    if (kind == engine::Function::relu) {
      in_all_lanes(engine::Function::relu);
    } else if (kind == engine::Function::elu) {
      in_all_lanes(engine::Function::elu);
    } else {
      in_all_lanes(kind);
    }
  }
};

template <class T, int N, class Slope, class Sink>
struct ActivationGradient {
  static constexpr int count = 1;
  Slope slope;
  const T* y;  // null with no activation
  const T* dy;
  Sink sink;

  struct Loaded {
    Pack<T, N> y, dy;
  };
  __device__ void begin(int64_t /*channel*/) {}
  [[nodiscard]] __device__ Loaded load(const Site& at) const {
    return {y != nullptr ? Pack<T, N>::load(y + at.offset) : Pack<T, N>{},
            Pack<T, N>::load(dy + at.offset)};
  }
  __device__ void add(const Site& at, const Loaded& loaded, Floats<N>* sums) const {
    Floats<N> gradient = widen(loaded.dy);
    if (y != nullptr) {
      slope.scale(widen(loaded.y), gradient);
    }
    sink(at, gradient);
    gpu::add(sums[0], gradient);
  }
};

struct WriteBiasGradient {
  float* dbias;
  __device__ void operator()(int64_t channel, const float* sums) const { dbias[channel] = sums[0]; }
};

// `extent` is that of dy, and sink_in(frame) gives the sink, which stands in for dx.
template <class T, int N, class Slope = SimpleSlope, class SinkIn>
Kernel activation_backward(const engine::ActivationBackward& op, const engine::Extent& extent,
                           const SinkIn& sink_in) {
  const SumTiling tiling(extent, N);
  const auto run = [=](const Frame& frame) {
    queue_channel_sums<N>(frame, tiling, op.dbias ? frame.workspace<float>() : nullptr,
                          ActivationGradient<T, N, Slope, decltype(sink_in(frame))>{
                              {op.activation.kind, static_cast<float>(op.activation.parameter)},
                              op.activation ? frame.at<T>(op.y) : nullptr,
                              frame.at<T>(op.dy),
                              sink_in(frame)},
                          WriteBiasGradient{frame.at<float>(op.dbias)});
  };
  return {op.name(), run, op.dbias ? tiling.workspace_bytes(1) : 0,
          op.dbias ? tiling.cache_bytes() : 0};
}

}  // namespace gpu
