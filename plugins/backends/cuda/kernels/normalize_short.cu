// Layer norm and RMS norm for rows of up to 512 packs of 16 bytes, which are read only once.
//
// A thread has one pack of columns, and a block takes 4 rows at a time. In the backward pass the
// thread also sums the gradients of its own scales and shifts. Each block leaves those sums in the
// workspace, and a second launch adds the blocks' in a fixed order.
#include "plugins/backends/cuda/kernels/divisor.hpp"
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

constexpr int most_row_threads = 512;
constexpr int block_rows = 4;

// Turns each of a thread's values into its sum over the block.
template <int Count>
__device__ void sum_over_block(Floats<Count>& values) {
  __shared__ Floats<Count> warp_totals[most_row_threads / warp_threads];
  PB_UNROLL
  for (float& value : values.lanes) {
    value = pb::cuda::warp_sum(value);
  }
  if (threadIdx.x % warp_threads == 0) {
    warp_totals[threadIdx.x / warp_threads] = values;
  }
  __syncthreads();
  values = warp_totals[0];
#pragma unroll 1
  for (unsigned warp = 1; warp < blockDim.x / warp_threads; ++warp) {
    add(values, warp_totals[warp]);
  }
  __syncthreads();
}

struct ShortRows {
  int64_t count;
  int columns;

  // Zeros past the matrix, which add nothing to a sum.
  template <int N, class T>
  [[nodiscard]] __device__ Pack<T, N> load(const T* matrix, int64_t row) const {
    return matrix != nullptr && holds<N>(row) ? Pack<T, N>::load(matrix + offset<N>(row))
                                              : Pack<T, N>{};
  }
  template <int N>
  [[nodiscard]] __device__ Floats<N> load_columns(const float* values, float otherwise) const {
    return load_or<N>(holds<N>(0) ? values : nullptr, offset<N>(0), otherwise);
  }
  template <int N>
  [[nodiscard]] __device__ bool holds(int64_t row) const {
    return row < count && static_cast<int>(threadIdx.x) * N < columns;
  }
  template <int N>
  [[nodiscard]] __device__ int64_t offset(int64_t row) const {
    return row * columns + int64_t{threadIdx.x} * N;
  }
};

template <class T, int N>
__global__ void __launch_bounds__(most_row_threads)
    short_normalize_kernel(ShortRows rows, bool centered, float epsilon, const T* x,
                           const float* scale, const float* shift, T* y, float* means,
                           float* inverse_deviations) {
  if (scale != nullptr && rows.holds<N>(0)) {
    prefetch(scale + rows.offset<N>(0));
  }
  await_previous_kernel();
  const int64_t first = int64_t{blockIdx.x} * block_rows;
  const float share = 1 / static_cast<float>(rows.columns);
  Pack<T, N> stored[block_rows];
  PB_UNROLL
  for (int r = 0; r < block_rows; ++r) {
    stored[r] = rows.load<N>(x, first + r);
  }
  const Floats<N> factors = rows.load_columns<N>(scale, 1);
  const Floats<N> terms = rows.load_columns<N>(shift, 0);
  Floats<block_rows> mean{};
  if (centered) {
    PB_UNROLL
    for (int i = 0; i < block_rows * N; ++i) {
      mean.lanes[i / N] += static_cast<float>(stored[i / N].lanes[i % N]);
    }
    sum_over_block(mean);
    multiply(mean, filled<block_rows>(share));
  }
  const auto deviation = [&](int r, int n) {
    return static_cast<float>(stored[r].lanes[n]) - mean.lanes[r];
  };
  Floats<block_rows> squares{};
  if (rows.holds<N>(0)) {
    PB_UNROLL
    for (int i = 0; i < block_rows * N; ++i) {
      squares.lanes[i / N] += deviation(i / N, i % N) * deviation(i / N, i % N);
    }
  }
  sum_over_block(squares);
  PB_UNROLL
  for (int r = 0; r < block_rows; ++r) {
    if (rows.holds<N>(first + r)) {
      const float inverse = 1 / sqrtf(squares.lanes[r] * share + epsilon);
      Floats<N> values;
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        values.lanes[n] = deviation(r, n) * inverse * factors.lanes[n] + terms.lanes[n];
      }
      store(values, y + rows.offset<N>(first + r));
      if (threadIdx.x == 0 && means != nullptr) {
        means[first + r] = mean.lanes[r];
      }
      if (threadIdx.x == 0 && inverse_deviations != nullptr) {
        inverse_deviations[first + r] = inverse;
      }
    }
  }
}

// With g = dy * scale and h the normalized x: dx = (g - mean(g) - h * mean(g * h)) / deviation.
// `partials` is null, or has two rows for each block: the scale's sums, and the shift's.
template <class T, int N>
__global__ void __launch_bounds__(most_row_threads)
    short_normalize_gradient_kernel(ShortRows rows, const T* x, const float* scale,
                                    const float* means, const float* inverse_deviations,
                                    const T* dy, const T* addend, T* dx, float* partials) {
  await_previous_kernel();
  // It has more to hold for each row than the forward pass.
  constexpr int at_once = block_rows / 2;
  const float share = 1 / static_cast<float>(rows.columns);
  const Floats<N> factors = rows.load_columns<N>(scale, 1);
  Floats<N> dscale{};
  Floats<N> dshift{};
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * at_once; first < rows.count;
       first += int64_t{gridDim.x} * at_once) {
    Pack<T, N> inputs[at_once];
    Pack<T, N> gradients[at_once];
    Pack<T, N> addends[at_once];
    Floats<at_once> mean{};
    Floats<at_once> inverse{};
    PB_UNROLL
    for (int r = 0; r < at_once; ++r) {
      inputs[r] = rows.load<N>(x, first + r);
      gradients[r] = rows.load<N>(dy, first + r);
      addends[r] = rows.load<N>(addend, first + r);
      if (rows.holds<N>(first + r)) {
        mean.lanes[r] = means != nullptr ? means[first + r] : 0;
        inverse.lanes[r] = inverse_deviations[first + r];
      }
    }
    Floats<N> h[at_once];
    Floats<N> g[at_once];
    Floats<2 * at_once> sums{};
    PB_UNROLL
    for (int r = 0; r < at_once; ++r) {
      h[r] = widen(inputs[r]);
      g[r] = widen(gradients[r]);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        h[r].lanes[n] = (h[r].lanes[n] - mean.lanes[r]) * inverse.lanes[r];
        dscale.lanes[n] += g[r].lanes[n] * h[r].lanes[n];
        dshift.lanes[n] += g[r].lanes[n];
        g[r].lanes[n] *= factors.lanes[n];
        sums.lanes[r] += g[r].lanes[n];
        sums.lanes[at_once + r] += g[r].lanes[n] * h[r].lanes[n];
      }
    }
    sum_over_block(sums);
    PB_UNROLL
    for (int r = 0; r < at_once; ++r) {
      const float across = means != nullptr ? sums.lanes[r] * share : 0;
      const float along = sums.lanes[at_once + r] * share;
      Floats<N> values = widen(addends[r]);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        values.lanes[n] += (g[r].lanes[n] - across - h[r].lanes[n] * along) * inverse.lanes[r];
      }
      if (dx != nullptr && rows.holds<N>(first + r)) {
        store(values, dx + rows.offset<N>(first + r));
      }
    }
  }
  if (partials != nullptr && rows.holds<N>(0)) {
    store(dscale, partials + rows.offset<N>(2 * int64_t{blockIdx.x}));
    store(dshift, partials + rows.offset<N>(2 * int64_t{blockIdx.x} + 1));
  }
}

// A block takes 4 columns of the scale's sums or, in the grid's second row, of the shift's.
__global__ void add_partials_kernel(int parts, int columns, const float* partials, float* dscale,
                                    float* dshift) {
  await_previous_kernel();
  constexpr int lanes = widest_lanes<float>;
  const int64_t column = int64_t{blockIdx.x} * lanes;
  Floats<lanes> sums{};
#pragma unroll 4
  for (int64_t part = threadIdx.x; part < parts; part += blockDim.x) {
    add(sums, load<lanes>(partials + (2 * part + blockIdx.y) * columns + column));
  }
  sum_over_block(sums);
  if (float* target = blockIdx.y == 0 ? dscale : dshift; target != nullptr && threadIdx.x == 0) {
    PB_UNROLL
    for (int n = 0; n < lanes; ++n) {
      target[column + n] = sums.lanes[n];
    }
  }
}

// 0 if the rows are not for these kernels.
unsigned threads_for_rows(const Tensor& matrix) {
  const int64_t row_bytes = matrix.shape[1] * pb::size_of(matrix.type);
  const int64_t threads = ceil_divide(row_bytes / pack_bytes, warp_threads) * warp_threads;
  const bool fits =
      row_bytes % pack_bytes == 0 && threads <= most_row_threads && matrix.shape[0] <= INT32_MAX;
  return fits ? static_cast<unsigned>(threads) : 0;
}

}  // namespace

std::optional<Kernel> make_short_row_kernel(const engine::Normalize& op) {
  const unsigned threads = threads_for_rows(op.x);
  if (threads == 0) {
    return std::nullopt;
  }
  const ShortRows rows{op.x.shape[0], static_cast<int>(op.x.shape[1])};
  return Kernel{"normalize", [=](const Frame& frame) {
                  with_compute_type(op.x.type, [&]<class T>(T) {
                    queue_kernel(frame.context, short_normalize_kernel<T, widest_lanes<T>>,
                                 {dim3(ceil_divide(rows.count, block_rows)), dim3(threads)}, rows,
                                 op.centered, static_cast<float>(op.epsilon), frame.at<T>(op.x),
                                 frame.at<float>(op.scale), frame.at<float>(op.shift),
                                 frame.at<T>(op.y), frame.at<float>(op.mean),
                                 frame.at<float>(op.inverse_deviation));
                  });
                }};
}

std::optional<Kernel> make_short_row_kernel(const engine::NormalizeBackward& op) {
  // About what a large GPU holds at once.
  constexpr int64_t wanted_threads = 65536;
  constexpr unsigned adding_threads = 128;
  const unsigned threads = threads_for_rows(op.x);
  if (threads == 0) {
    return std::nullopt;
  }
  const ShortRows rows{op.x.shape[0], static_cast<int>(op.x.shape[1])};
  const auto blocks =
      static_cast<int>(std::min(ceil_divide(rows.count, block_rows), wanted_threads / threads));
  const bool has_sums = op.dscale || op.dshift;
  const auto run = [=](const Frame& frame) {
    float* partials = has_sums ? frame.workspace<float>() : nullptr;
    with_compute_type(op.x.type, [&]<class T>(T) {
      queue_kernel(frame.context, short_normalize_gradient_kernel<T, widest_lanes<T>>,
                   {dim3(blocks), dim3(threads)}, rows, frame.at<T>(op.x),
                   frame.at<float>(op.scale), frame.at<float>(op.mean),
                   frame.at<float>(op.inverse_deviation), frame.at<T>(op.dy),
                   frame.at<T>(op.addend), frame.at<T>(op.dx), partials);
    });
    if (has_sums) {
      queue_kernel(frame.context, add_partials_kernel,
                   {dim3(rows.columns / widest_lanes<float>, 2), dim3(adding_threads)}, blocks,
                   rows.columns, partials, frame.at<float>(op.dscale), frame.at<float>(op.dshift));
    }
  };
  return Kernel{op.addend ? "normalize gradient + add" : "normalize gradient", run,
                has_sums ? 2 * sizeof(float) * blocks * rows.columns : 0};
}

}  // namespace gpu
