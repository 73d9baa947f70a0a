// The kernels of weights that are held in bf16, int8 or int4. Activations are not rounded here.
//
// A product with one row only reads the weights once. A block of threads takes a panel, and each
// thread 16 bytes at a time: four columns' words of one line. The threads that have the same
// columns then add up their sums. A few more rows each do the same, and find the weights in L2.
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

using engine::StoredMatrix;
using engine::WeightFormat;

constexpr int stored_warps = 8;
constexpr int stored_threads = stored_warps * warp_threads;
constexpr int stored_columns = pack_bytes / StoredMatrix::column_bytes;  // of a thread
constexpr int stored_line_threads = StoredMatrix::line_bytes / pack_bytes;

template <class T>
struct StoredRows {
  StoredMatrix matrix;
  const uint8_t* weights;
  const T* x;
  const T* bias;
  const T* addend;
  T* y;
};

// Adds what one line of the panel gives to each of a thread's columns.
template <WeightFormat Format, class T>
__device__ void add_stored_line(const StoredMatrix& matrix, const uint8_t* panel, const T* x,
                                int line, int part, Floats<stored_columns>& sums) {
  constexpr int bits = static_cast<int>(Format);
  constexpr int count = 32 / bits;  // of the weights in a word
  const int block = line / bits;
  const auto words = Pack<uint32_t, stored_columns>::load(reinterpret_cast<const uint32_t*>(
      panel + matrix.scale_bytes() + line * StoredMatrix::line_bytes + int64_t{part} * pack_bytes));
  Floats<stored_columns> own = filled<stored_columns>(0);
  PB_UNROLL
  for (int i = 0; i < count; ++i) {
    const int place = bits == 4 ? line % bits * 4 + i / 2 + i % 2 * 16 : line % bits * count + i;
    const int64_t step = block * StoredMatrix::block_depth + place;
    const float factor = step < matrix.depth ? static_cast<float>(x[step]) : 0;
    PB_UNROLL
    for (int n = 0; n < stored_columns; ++n) {
      const uint32_t code = (words.lanes[n] >> (i * bits)) & ((1U << bits) - 1);
      own.lanes[n] += factor * (bits == 16 ? pb::bit_cast<float>(code << 16U)
                                           : static_cast<float>(code) - (1 << (bits - 1)));
    }
  }
  if constexpr (Format != WeightFormat::bf16) {
    multiply(own, load<stored_columns>(reinterpret_cast<const pb::Bfloat16*>(
                      panel + matrix.scale_at(int64_t{part} * stored_columns, block))));
  }
  add(sums, own);
}

template <WeightFormat Format, class T>
__global__ void __launch_bounds__(stored_threads) stored_row_kernel(StoredRows<T> op) {
  __shared__ float warp_sums[stored_warps][StoredMatrix::panel_columns];
  const StoredMatrix matrix{Format, op.matrix.columns, op.matrix.depth};
  const uint8_t* panel = op.weights + blockIdx.x * matrix.panel_bytes();
  const auto thread = static_cast<int>(threadIdx.x);
  if (const int64_t at = int64_t{thread} * 2 * StoredMatrix::line_bytes;
      at < matrix.panel_bytes()) {
    prefetch(panel + at);
  }
  await_previous_kernel();
  const int part = thread % stored_line_threads;
  const auto lines = static_cast<int>(matrix.blocks() * matrix.bits());
  Floats<stored_columns> sums = filled<stored_columns>(0);
  for (int line = thread / stored_line_threads; line < lines;
       line += stored_threads / stored_line_threads) {
    add_stored_line<Format>(matrix, panel, op.x + blockIdx.y * matrix.depth, line, part, sums);
  }
  PB_UNROLL
  for (int n = 0; n < stored_columns; ++n) {
    for (int distance = warp_threads / 2; distance >= stored_line_threads; distance /= 2) {
      sums.lanes[n] += __shfl_xor_sync(0xffffffffU, sums.lanes[n], distance);
    }
    if (thread % warp_threads < stored_line_threads) {
      warp_sums[thread / warp_threads][part * stored_columns + n] = sums.lanes[n];
    }
  }
  __syncthreads();
  const int64_t column = blockIdx.x * StoredMatrix::panel_columns + thread;
  if (thread < StoredMatrix::panel_columns && column < matrix.columns) {
    const int64_t at = blockIdx.y * matrix.columns + column;
    float sum = load_or<1>(op.bias, column, 0).lanes[0] + load_or<1>(op.addend, at, 0).lanes[0];
    for (const auto& of_warp : warp_sums) {
      sum += of_warp[thread];
    }
    op.y[at] = T(sum);
  }
}

template <class T>
__global__ void stored_gather_kernel(StoredMatrix matrix, const uint8_t* weights,
                                     const int64_t* indices, int64_t count, Divisor depth, T* y) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < count; i += index_stride()) {
    const int64_t row = depth.wide_quotient(i);
    const int64_t step = i - row * matrix.depth;
    const int64_t index = indices != nullptr ? indices[row] : row;
    const int64_t column = index < 0 ? index + matrix.columns : index;
    y[i] = T(column >= 0 && column < matrix.columns ? matrix.at(weights, column, step) : NAN);
  }
}

}  // namespace

bool has_kernel_for(const engine::StoredMatmul& op) {
  constexpr int64_t most_rows = 8;
  return op.y.shape[0] <= most_rows && !op.activation &&
         std::max(op.matrix.panels(), op.matrix.panel_bytes()) <= INT32_MAX;
}

Kernel make_kernel(const engine::StoredMatmul& op) {
  const pb::cuda::Grid grid{dim3(op.matrix.panels(), op.y.shape[0]), dim3(stored_threads)};
  return {std::string("one row, ") + name_of(op.matrix.format) + " weights" +
              (op.bias ? " + bias" : "") + (op.addend ? " + add" : ""),
          [=](const Frame& frame) {
            with_compute_type(op.y.type, [&]<class T>(T) {
              const WeightFormat format = op.matrix.format;
              queue_kernel(
                  frame.context,
                  format == WeightFormat::int4   ? stored_row_kernel<WeightFormat::int4, T>
                  : format == WeightFormat::int8 ? stored_row_kernel<WeightFormat::int8, T>
                                                 : stored_row_kernel<WeightFormat::bf16, T>,
                  grid,
                  StoredRows<T>{op.matrix, frame.at<uint8_t>(op.weights), frame.at<T>(op.x),
                                frame.at<T>(op.bias), frame.at<T>(op.addend), frame.at<T>(op.y)});
            });
          }};
}

Kernel make_kernel(const engine::StoredGather& op) {
  return {std::string("gather from ") + name_of(op.matrix.format), [op](const Frame& frame) {
            with_compute_type(op.y.type, [&]<class T>(T) {
              queue_kernel(frame.context, stored_gather_kernel<T>, grid_for(op.y.count()),
                           op.matrix, frame.at<const uint8_t>(op.weights),
                           frame.at<const int64_t>(op.indices), op.y.count(),
                           Divisor(op.matrix.depth), frame.at<T>(op.y));
            });
          }};
}

}  // namespace gpu
