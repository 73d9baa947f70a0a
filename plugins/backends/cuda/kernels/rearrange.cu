// Kernels that move values: conversions, dropout, and the copies of concat.
//
// A change of layout transposes each sample. With many channels it goes through a 32 by 32 tile of
// shared memory, so that both sides are read and written in rows. With few, as in a picture, most
// of a tile would be empty, and a plain gather reads only a few rows at once anyway.
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

constexpr int tile = 32;
constexpr int64_t least_tiled_side = 16;

// The type is a value and not a template argument: seven of them times each result would be many
// kernels to build, and every thread takes the same branch.
struct Source {
  const void* data;
  PbType type;
  float scale;

  template <class T>
  [[nodiscard]] __device__ float as(int64_t i) const {
    return static_cast<float>(static_cast<const T*>(data)[i]) * scale;
  }
  __device__ float operator[](int64_t i) const {
    if (type.code == PB_TYPE_FLOAT) {
      return type.bits == 32 ? as<float>(i)
                             : (type.bits == 16 ? as<pb::Float16>(i) : as<double>(i));
    }
    if (type.code == PB_TYPE_INT) {
      return type.bits == 32 ? as<int32_t>(i) : as<int64_t>(i);
    }
    return type.code == PB_TYPE_UINT ? as<uint8_t>(i) : as<pb::Bfloat16>(i);
  }
};

// The source is samples by rows by columns. One row means no change of layout.
struct Transposition {
  int64_t samples;
  int64_t rows;
  int64_t columns;
};

template <class T, int N>
__global__ void gather_kernel(Transposition shape, Source x, T* y) {
  const int64_t count = shape.samples * shape.rows * shape.columns;
  for (int64_t i = first_index() * N; i < count; i += index_stride() * N) {
    int64_t row = i % shape.rows;
    int64_t column = i / shape.rows % shape.columns;
    int64_t sample = i / shape.rows / shape.columns;
    Floats<N> values;
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = x[(sample * shape.rows + row) * shape.columns + column];
      if (++row == shape.rows) {
        row = 0;
        if (++column == shape.columns) {
          column = 0;
          ++sample;
        }
      }
    }
    store(values, y + i);
  }
}

template <class T>
__global__ void transpose_kernel(Transposition shape, Source x, T* y) {
  // One more column, so that a column's values lie in different banks.
  __shared__ float staged[tile][tile + 1];
  const int64_t tiles_across = (shape.columns + tile - 1) / tile;
  const int64_t tiles_down = (shape.rows + tile - 1) / tile;
  const unsigned lane = threadIdx.x % tile;
  for (int64_t i = blockIdx.x; i < shape.samples * tiles_down * tiles_across; i += gridDim.x) {
    const int64_t base = i / tiles_across / tiles_down * shape.rows * shape.columns;
    const int64_t top = i / tiles_across % tiles_down * tile;
    const int64_t left = i % tiles_across * tile;
    for (unsigned k = threadIdx.x / tile; k < tile; k += block_threads / tile) {
      if (top + k < shape.rows && left + lane < shape.columns) {
        staged[k][lane] = x[base + (top + k) * shape.columns + left + lane];
      }
    }
    __syncthreads();
    for (unsigned k = threadIdx.x / tile; k < tile; k += block_threads / tile) {
      if (left + k < shape.columns && top + lane < shape.rows) {
        y[base + (left + k) * shape.rows + top + lane] = T(staged[lane][k]);
      }
    }
    __syncthreads();
  }
}

template <class T, int N>
__global__ void dropout_kernel(engine::Extent extent, float rate, pb::Random random,
                               int64_t first_logical, const PbStepState* state, const T* x, T* y) {
  const pb::Random draws = random.fork(state->step);
  const int64_t lane_stride = extent.channels_last ? extent.positions : 1;
  const float scale = 1 / (1 - rate);
  for (int64_t i = first_index() * N; i < extent.count(); i += index_stride() * N) {
    const int64_t logical = first_logical + extent.logical(i);
    Floats<N> values = load<N>(x + i);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] *= draws.uniform(logical + n * lane_stride) >= rate ? scale : 0;
    }
    store(values, y + i);
  }
}

// Rows of `width` elements, between two matrices of other widths.
template <class T, int N>
__global__ void copy_kernel(int64_t rows, int64_t width, const T* x, int64_t x_width, T* y,
                            int64_t y_width) {
  for (int64_t i = first_index() * N; i < rows * width; i += index_stride() * N) {
    pb::cuda::Pack<T, N>::load(x + i / width * x_width + i % width)
        .store(y + i / width * y_width + i % width);
  }
}

}  // namespace

Kernel make_kernel(const engine::Convert& op) {
  const engine::Extent extent = op.x.extent();
  const Transposition shape =
      op.x.is_in(op.y.layout)
          ? Transposition{1, 1, extent.count()}
          : Transposition{extent.batch, extent.count() / extent.batch / run_of(extent),
                          run_of(extent)};
  return {"convert", [op, shape](const Frame& frame) {
            const Source x{frame.at(op.x), op.x.type, static_cast<float>(op.scale)};
            const int64_t count = op.y.count();
            with_compute_type(op.y.type, [&](auto value) {
              using T = decltype(value);
              T* y = frame.at<T>(op.y);
              if (std::min(shape.rows, shape.columns) >= least_tiled_side) {
                launch(frame.context, transpose_kernel<T>, grid_for(count / 4), shape, x, y);
              } else if (count % 4 == 0) {
                launch(frame.context, gather_kernel<T, 4>, grid_for(count / 4), shape, x, y);
              } else {
                launch(frame.context, gather_kernel<T, 1>, grid_for(count), shape, x, y);
              }
            });
          }};
}

Kernel make_kernel(const engine::Dropout& op) {
  engine::Extent extent = op.x.extent();
  extent.channels_last = !op.x.is_in(engine::Layout::planar);
  return {"dropout", [op, extent](const Frame& frame) {
            const int64_t run = extent.channels_last ? extent.channels : extent.count();
            with_lanes(op.x.type, run, [&](auto lanes) {
              using T = typename decltype(lanes)::Type;
              constexpr int n = decltype(lanes)::count;
              launch(frame.context, dropout_kernel<T, n>, grid_for(extent.count() / n), extent,
                     op.rate, op.random, op.first_index, frame.context.state, frame.at<T>(op.x),
                     frame.at<T>(op.y));
            });
          }};
}

Kernel make_kernel(const engine::CopyChannels& op) {
  const engine::Extent extent = op.x.extent();
  const bool last = op.x.layout == engine::Layout::channels_last;
  const int64_t rows = extent.batch * (last ? extent.positions : 1);
  const int64_t unit = last ? 1 : extent.positions;
  // A power of two divides all of these numbers exactly if it divides their bitwise or.
  const int64_t run = unit * (op.count | op.x_first | op.y_first | op.x.shape[1] | op.y.shape[1]);
  return {"copy channels", [=](const Frame& frame) {
            with_lanes(op.x.type, run, [&](auto lanes) {
              using T = typename decltype(lanes)::Type;
              constexpr int n = decltype(lanes)::count;
              launch(frame.context, copy_kernel<T, n>, grid_for(rows * op.count * unit / n), rows,
                     op.count * unit, frame.at<T>(op.x) + op.x_first * unit, op.x.shape[1] * unit,
                     frame.at<T>(op.y) + op.y_first * unit, op.y.shape[1] * unit);
            });
          }};
}

}  // namespace gpu
