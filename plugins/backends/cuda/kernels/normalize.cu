// Layer norm and RMS norm for rows of any length, with a block for each. normalize_short.cu takes
// the usual ones.
#include "plugins/backends/cuda/kernels/channel_sums.cuh"
#include "plugins/backends/cuda/kernels/rows.cuh"

namespace gpu {
namespace {

template <int N>
__global__ void normalize_kernel(Rows rows, bool centered, float epsilon, Array x,
                                 const float* scale, const float* shift, Array y, float* means,
                                 float* inverse_deviations) {
  await_previous_kernel();
  const auto columns = static_cast<float>(rows.columns);
  const float mean = centered ? rows.sum<N>(x, [](float v) { return v; }) / columns : 0;
  const float squares = rows.sum<N>(x, [=](float v) { return (v - mean) * (v - mean); });
  const float inverse = 1 / sqrtf(squares / columns + epsilon);
  if (threadIdx.x == 0 && means != nullptr) {
    means[blockIdx.x] = mean;
  }
  if (threadIdx.x == 0 && inverse_deviations != nullptr) {
    inverse_deviations[blockIdx.x] = inverse;
  }
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    Floats<N> values = x.load<N>(at);
    const Floats<N> factors = load_or<N>(scale, column, 1);
    const Floats<N> terms = load_or<N>(shift, column, 0);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = (values.lanes[n] - mean) * inverse * factors.lanes[n] + terms.lanes[n];
    }
    y.store(at, values);
  });
}

// What the forward pass gave before its scale and shift.
struct Normalized {
  Array x;
  const float* means;
  const float* inverse_deviations;

  template <int N>
  [[nodiscard]] __device__ Floats<N> load(int64_t row, int64_t at) const {
    const float mean = means != nullptr ? means[row] : 0;
    Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = (values.lanes[n] - mean) * inverse_deviations[row];
    }
    return values;
  }
};

// With g = dy * scale and h the normalized x: dx = (g - mean(g) - h * mean(g * h)) / deviation.
template <int N>
__global__ void normalize_gradient_kernel(Rows rows, Normalized normalized, const float* scale,
                                          Array dy, Array addend, Array dx) {
  await_previous_kernel();
  const auto columns = static_cast<float>(rows.columns);
  const auto scaled_gradient = [&](int64_t at, int64_t column) {
    Floats<N> values = dy.load<N>(at);
    multiply(values, load_or<N>(scale, column, 1));
    return values;
  };
  float mean = 0;
  float correlation = 0;
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    const Floats<N> g = scaled_gradient(at, column);
    const Floats<N> h = normalized.load<N>(blockIdx.x, at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      mean += g.lanes[n];
      correlation += g.lanes[n] * h.lanes[n];
    }
  });
  mean = normalized.means != nullptr ? Rows::sum_over_block(mean) / columns : 0;
  correlation = Rows::sum_over_block(correlation) / columns;
  const float inverse = normalized.inverse_deviations[blockIdx.x];
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    Floats<N> g = scaled_gradient(at, column);
    const Floats<N> h = normalized.load<N>(blockIdx.x, at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      g.lanes[n] = (g.lanes[n] - mean - h.lanes[n] * correlation) * inverse;
    }
    if (addend.data != nullptr) {
      add(g, addend.load<N>(at));
    }
    dx.store(at, g);
  });
}

// For channel_sums.cuh, to which a row is a sample and a column a channel.
template <int N>
struct ScaleAndShiftTerms {
  static constexpr int count = 2;
  Normalized normalized;
  Array dy;

  struct Loaded {
    Floats<N> dy, normalized;
  };
  __device__ void begin(int64_t /*channel*/) {}
  [[nodiscard]] __device__ Loaded load(const Site& at) const {
    return {dy.load<N>(at.offset), normalized.load<N>(at.sample, at.offset)};
  }
  __device__ void add(const Site& /*at*/, Loaded loaded, Floats<N>* sums) const {
    gpu::add(sums[1], loaded.dy);
    multiply(loaded.dy, loaded.normalized);
    gpu::add(sums[0], loaded.dy);
  }
};

struct WriteScaleAndShift {
  float* dscale;
  float* dshift;

  __device__ void operator()(int64_t column, const float* sums) const {
    if (dscale != nullptr) {
      dscale[column] = sums[0];
    }
    if (dshift != nullptr) {
      dshift[column] = sums[1];
    }
  }
};

template <int N>
void queue_scale_and_shift(const Frame& frame, const SumTiling& tiling,
                           const ScaleAndShiftTerms<N>& terms, const WriteScaleAndShift& finish) {
  queue_kernel(frame.context, channels_last_sums<N, ScaleAndShiftTerms<N>, WriteScaleAndShift>,
               tiling.grid(), tiling, SumTiling::sum_in(frame, frame.workspace<float>()), terms,
               finish);
}

}  // namespace

Kernel make_kernel(const engine::Normalize& op) {
  if (const std::optional<Kernel> kernel = make_short_row_kernel(op)) {
    return *kernel;
  }
  return {"normalize", [op](const Frame& frame) {
            Rows(op.x).queue(frame, normalize_kernel<quad>, normalize_kernel<1>, op.centered,
                             static_cast<float>(op.epsilon), array_of(frame, op.x),
                             frame.at<float>(op.scale), frame.at<float>(op.shift),
                             array_of(frame, op.y), frame.at<float>(op.mean),
                             frame.at<float>(op.inverse_deviation));
          }};
}

Kernel make_kernel(const engine::NormalizeBackward& op) {
  if (const std::optional<Kernel> kernel = make_short_row_kernel(op)) {
    return *kernel;
  }
  const Rows rows(op.x);
  const SumTiling tiling({rows.count, rows.columns, 1, true}, rows.has_quads() ? quad : 1);
  const bool has_sums = op.dscale || op.dshift;
  const auto run = [=](const Frame& frame) {
    const Normalized normalized{array_of(frame, op.x), frame.at<float>(op.mean),
                                frame.at<float>(op.inverse_deviation)};
    const Array dy = array_of(frame, op.dy);
    const WriteScaleAndShift finish{frame.at<float>(op.dscale), frame.at<float>(op.dshift)};
    // These come first, since dx may overwrite dy.
    if (has_sums && rows.has_quads()) {
      queue_scale_and_shift<quad>(frame, tiling, {normalized, dy}, finish);
    } else if (has_sums) {
      queue_scale_and_shift<1>(frame, tiling, {normalized, dy}, finish);
    }
    if (op.dx) {
      rows.queue(frame, normalize_gradient_kernel<quad>, normalize_gradient_kernel<1>, normalized,
                 frame.at<float>(op.scale), dy, array_of(frame, op.addend), array_of(frame, op.dx));
    }
  };
  if (!has_sums) {
    return {"normalize gradient", run};
  }
  return {
      op.dx ? "scale and shift gradients, then normalize gradient" : "scale and shift gradients",
      run, tiling.workspace_bytes(2), tiling.cache_bytes()};
}

}  // namespace gpu
