// Batch norm. Each pass sums over the channels (channel_sums.cuh), turns the sums into a few
// coefficients for each channel, and applies those in one affine pass. The workspace holds the
// coefficients, and then the partial sums.
#include "plugins/backends/cuda/kernels/affine.hpp"
#include "plugins/backends/cuda/kernels/channel_sums.cuh"

namespace gpu {
namespace {

uint64_t coefficient_bytes(const Tensor& x) {
  return engine::aligned(sizeof(float) * x.shape[1]);
}

// The sums of d and d * d, where d is x less the channel's first value. Without that shift, a mean
// far above the deviation would cancel the variance's digits.
template <class T, int N>
struct Moments {
  static constexpr int count = 2;
  engine::Extent extent;
  const T* x;
  Floats<N> first;

  __device__ void begin(int64_t channel) {
    first = load_channels<N>(x, extent, extent.offset(0, channel, 0));
  }
  [[nodiscard]] __device__ Pack<T, N> load(const Site& at) const {
    return Pack<T, N>::load(x + at.offset);
  }
  __device__ void add(const Site& /*at*/, const Pack<T, N>& loaded, Floats<N>* sums) const {
    const Floats<N> values = widen(loaded);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      const float difference = values.lanes[n] - first.lanes[n];
      sums[0].lanes[n] += difference;
      sums[1].lanes[n] += difference * difference;
    }
  }
};

// y = x * factor + offset
struct Normalizer {
  float epsilon;
  const float* scale;
  const float* shift;
  float* running_mean;
  float* running_variance;
  float* factor;
  float* offset;

  __device__ void write(int64_t channel, float mean, float variance) const {
    factor[channel] = scale[channel] / sqrtf(variance + epsilon);
    offset[channel] = shift[channel] - mean * factor[channel];
  }
};

template <class T>
struct FinishMoments {
  Normalizer normalizer;
  engine::Extent extent;
  float momentum;
  const T* x;
  float* means;
  float* variances;

  __device__ void operator()(int64_t channel, const float* sums) const {
    const auto values = static_cast<float>(extent.batch * extent.positions);
    const float difference = sums[0] / values;
    const float mean = static_cast<float>(x[extent.offset(0, channel, 0)]) + difference;
    const float spread = sums[1] / values - difference * difference;
    const float variance = spread < 0 ? 0 : spread;
    means[channel] = mean;
    variances[channel] = variance;
    float& running_mean = normalizer.running_mean[channel];
    float& running_variance = normalizer.running_variance[channel];
    running_mean += momentum * (mean - running_mean);
    running_variance += momentum * (variance * values / (values - 1) - running_variance);
    normalizer.write(channel, mean, variance);
  }
};

__global__ void use_running_statistics(int64_t channels, Normalizer normalizer) {
  await_previous_kernel();
  for (int64_t c = first_index(); c < channels; c += index_stride()) {
    normalizer.write(c, normalizer.running_mean[c], normalizer.running_variance[c]);
  }
}

// The sums of dy and of dy * (x - mean). With `y`, dy first goes back through a ReLU. Its slope is
// 0 or 1, so `kept` loses nothing of that gradient, and the second pass reads it from there.
template <class T, int N>
struct Correlation {
  static constexpr int count = 2;
  engine::Extent extent;
  const T* x;
  const T* dy;
  const float* means;
  const T* y;
  bool stops_at_six;
  T* kept;
  Floats<N> mean;

  struct Loaded {
    Pack<T, N> x, dy, y;
  };
  __device__ void begin(int64_t channel) { mean = load_channels<N>(means, extent, channel); }
  [[nodiscard]] __device__ Loaded load(const Site& at) const {
    return {Pack<T, N>::load(x + at.offset), Pack<T, N>::load(dy + at.offset),
            y != nullptr ? Pack<T, N>::load(y + at.offset) : Pack<T, N>{}};
  }
  __device__ void add(const Site& at, const Loaded& loaded, Floats<N>* sums) const {
    const Floats<N> values = widen(loaded.x);
    Floats<N> gradient = widen(loaded.dy);
    if (y != nullptr) {
      const Floats<N> output = widen(loaded.y);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        const bool passes = output.lanes[n] > 0 && !(stops_at_six && output.lanes[n] >= 6);
        gradient.lanes[n] *= passes ? 1 : 0;
      }
    }
    if (kept != nullptr) {
      store(gradient, kept + at.offset);
    }
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      sums[0].lanes[n] += gradient.lanes[n];
      sums[1].lanes[n] += gradient.lanes[n] * (values.lanes[n] - mean.lanes[n]);
    }
  }
};

// dx = dy * dy_factor + x * x_factor + offset
struct FinishCorrelation {
  float epsilon;
  float values;
  const float* scale;
  const float* means;
  const float* variances;
  float* dscale;
  float* dshift;
  float* dy_factor;
  float* x_factor;
  float* offset;

  __device__ void operator()(int64_t c, const float* sums) const {
    const float inverse = 1 / sqrtf(variances[c] + epsilon);
    dshift[c] = sums[0];
    dscale[c] = sums[1] * inverse;
    dy_factor[c] = scale[c] * inverse;
    x_factor[c] = -dy_factor[c] * inverse * dscale[c] / values;
    offset[c] = -dy_factor[c] * sums[0] / values - x_factor[c] * means[c];
  }
};

template <class T, int N>
Kernel with(const engine::BatchNormForward& op, Lanes<T, N> /*lanes*/) {
  const SumTiling tiling(op.x.extent(), N);
  const uint64_t stride = coefficient_bytes(op.x);
  const auto run = [=](const Frame& frame) {
    const Normalizer normalizer{static_cast<float>(op.epsilon),
                                frame.at<float>(op.scale),
                                frame.at<float>(op.shift),
                                frame.at<float>(op.running_mean),
                                frame.at<float>(op.running_variance),
                                frame.workspace<float>(),
                                frame.workspace<float>(stride)};
    const T* x = frame.at<T>(op.x);
    if (op.mean) {
      queue_channel_sums<N>(
          frame, tiling, frame.workspace<float>(2 * stride), Moments<T, N>{tiling.extent, x},
          FinishMoments<T>{normalizer, tiling.extent, static_cast<float>(op.momentum), x,
                           frame.at<float>(op.mean), frame.at<float>(op.variance)});
    } else {
      queue_kernel(frame.context, use_running_statistics, grid_for(tiling.extent.channels),
                   tiling.extent.channels, normalizer);
    }
    queue_affine(frame.context, op.y,
                 {x, frame.at(op.y), op.activation, frame.at(op.addend), nullptr, normalizer.factor,
                  nullptr, normalizer.offset});
  };
  return {(op.addend ? "batch norm + add" : "batch norm") + engine::suffix_of(op.activation), run,
          2 * stride + tiling.workspace_bytes(2), tiling.cache_bytes()};
}

template <class T, int N>
Kernel with(const engine::BatchNormBackward& op, Lanes<T, N> /*lanes*/) {
  const SumTiling tiling(op.x.extent(), N);
  const uint64_t stride = coefficient_bytes(op.x);
  const auto run = [=](const Frame& frame) {
    const FinishCorrelation finish{
        static_cast<float>(op.epsilon),
        static_cast<float>(tiling.extent.batch * tiling.extent.positions),
        frame.at<float>(op.scale),
        frame.at<float>(op.mean),
        frame.at<float>(op.variance),
        frame.at<float>(op.dscale),
        frame.at<float>(op.dshift),
        frame.workspace<float>(),
        frame.workspace<float>(stride),
        frame.workspace<float>(2 * stride)};
    T* kept = frame.at<T>(op.daddend || !op.activation ? op.daddend : op.dx);
    queue_channel_sums<N>(
        frame, tiling, frame.workspace<float>(3 * stride),
        Correlation<T, N>{tiling.extent, frame.at<T>(op.x), frame.at<T>(op.dy), finish.means,
                          op.activation ? frame.at<T>(op.y) : nullptr,
                          op.activation.kind == engine::Function::relu6, kept},
        finish);
    if (op.dx) {
      queue_affine(frame.context, op.dx,
                   {kept != nullptr ? kept : frame.at(op.dy),
                    frame.at(op.dx),
                    {},
                    frame.at(op.x),
                    nullptr,
                    finish.dy_factor,
                    finish.x_factor,
                    finish.offset});
    }
  };
  return {"batch norm" + engine::suffix_of(op.activation) + " gradient", run,
          3 * stride + tiling.workspace_bytes(2), tiling.cache_bytes()};
}

template <class Op>
Kernel for_shape(const Op& op) {
  Kernel kernel;
  with_lanes(op.x.type, run_of(op.x.extent()), [&](auto lanes) { kernel = with(op, lanes); });
  return kernel;
}

}  // namespace

Kernel make_kernel(const engine::BatchNormForward& op) {
  return for_shape(op);
}

Kernel make_kernel(const engine::BatchNormBackward& op) {
  return for_shape(op);
}

}  // namespace gpu
