// What a language model does with its tokens: their positions, and the choice of the next one.
//
// argmax gives each row a block, and cumulative_sum a warp. In rotary a thread turns four pairs
// whose halves lie apart, or else one pair.
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

constexpr unsigned most_argmax_threads = 1024;

// A number whose order is that of the values, with NaN last, and then that of the columns,
// reversed.
__device__ uint64_t rank_of(float value, int64_t column) {
  constexpr uint32_t sign = 0x80000000U;
  const uint32_t bits = value == 0 ? 0 : pb::bit_cast<uint32_t>(value);
  const uint32_t order = (bits & ~sign) > 0x7f800000U ? ~0U : bits >= sign ? ~bits : bits | sign;
  return uint64_t{order} << 32U | ~static_cast<uint32_t>(column);
}

__device__ uint64_t highest_rank_in_warp(uint64_t rank) {
  for (int distance = warp_threads / 2; distance > 0; distance /= 2) {
    const uint64_t other = __shfl_xor_sync(0xffffffffU, rank, distance);
    rank = other > rank ? other : rank;
  }
  return rank;
}

__global__ void __launch_bounds__(most_argmax_threads)
    argmax_kernel(int64_t columns, Array x, int64_t* y) {
  await_previous_kernel();
  __shared__ uint64_t warp_ranks[most_argmax_threads / warp_threads];
  uint64_t best = 0;
  x.as_compute_type([&](const auto* values) {
    for (int64_t column = threadIdx.x; column < columns; column += blockDim.x) {
      const uint64_t rank =
          rank_of(static_cast<float>(values[blockIdx.x * columns + column]), column);
      best = rank > best ? rank : best;
    }
  });
  best = highest_rank_in_warp(best);
  if (threadIdx.x % warp_threads == 0) {
    warp_ranks[threadIdx.x / warp_threads] = best;
  }
  __syncthreads();
  if (threadIdx.x < warp_threads) {
    best =
        highest_rank_in_warp(threadIdx.x < blockDim.x / warp_threads ? warp_ranks[threadIdx.x] : 0);
    if (threadIdx.x == 0) {
      y[blockIdx.x] = ~static_cast<uint32_t>(best);
    }
  }
}

// Integers are unsigned, so that a sum which overflows wraps around.
template <class T>
__global__ void cumulative_sum_kernel(int64_t rows, int64_t columns, bool reverse, const void* x,
                                      void* y) {
  await_previous_kernel();
  const unsigned lane = threadIdx.x % warp_threads;
  for (int64_t row = first_index() / warp_threads; row < rows;
       row += index_stride() / warp_threads) {
    T carried = 0;
    for (int64_t first = 0; first < columns; first += warp_threads) {
      const int64_t at = row * columns + (reverse ? columns - 1 - first - lane : first + lane);
      // Of a group of lanes that doubles in each round, and of its part up to this lane.
      T total = first + lane < columns ? static_cast<const T*>(x)[at] : 0;
      T running = carried + total;
      for (unsigned distance = 1; distance < warp_threads; distance *= 2) {
        const T other = __shfl_xor_sync(0xffffffffU, total, static_cast<int>(distance));
        running += (lane & distance) != 0 ? other : 0;
        total += other;
      }
      if (first + lane < columns) {
        static_cast<T*>(y)[at] = running;
      }
      carried += total;
    }
  }
}

// Each walk leads to the first elements of a thread's pairs, or to their angles.
struct Pairs {
  int64_t steps;
  int64_t partner;  // the distance to the second elements
  float sine_sign;
  Walk x, y, angles;
};

template <int N>
__global__ void rotary_kernel(const __grid_constant__ Pairs pairs, Array x, const float* cosines,
                              const float* sines, Array y) {
  await_previous_kernel();
  for (int64_t i = first_index(); i < pairs.steps; i += index_stride()) {
    const int64_t from = pairs.x.offset(i);
    const int64_t angle = pairs.angles.offset(i);
    const Floats<N> cosine = load<N>(cosines + angle);
    const Floats<N> sine = load<N>(sines + angle);
    Floats<N> a = x.load<N>(from);
    Floats<N> b = x.load<N>(from + pairs.partner);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      const float first = a.lanes[n];
      const float turn = pairs.sine_sign * sine.lanes[n];
      a.lanes[n] = first * cosine.lanes[n] - b.lanes[n] * turn;
      b.lanes[n] = b.lanes[n] * cosine.lanes[n] + first * turn;
    }
    const int64_t to = pairs.y.offset(i);
    y.store(to, a);
    y.store(to + pairs.partner, b);
  }
}

}  // namespace

Kernel make_kernel(const engine::Argmax& op) {
  constexpr int64_t elements_for_a_thread = 8;
  const int64_t rows = op.x.shape[0];
  const int64_t columns = op.x.shape[1];
  if (std::max(rows, columns) > INT32_MAX) {
    throw pb::Unsupported("the GPU's argmax takes fewer than 2^31 rows and columns");
  }
  const uint64_t threads = std::clamp<uint64_t>(
      std::bit_floor<uint64_t>(columns / elements_for_a_thread), warp_threads, most_argmax_threads);
  return {"argmax", [=](const Frame& frame) {
            queue_kernel(frame.context, argmax_kernel,
                         {dim3(static_cast<unsigned>(rows)), dim3(static_cast<unsigned>(threads))},
                         columns, array_of(frame, op.x), frame.at<int64_t>(op.y));
          }};
}

Kernel make_kernel(const engine::CumulativeSum& op) {
  return {"cumulative sum", [op](const Frame& frame) {
            queue_kernel(frame.context,
                         op.x.type == pb::int64 ? cumulative_sum_kernel<uint64_t>
                                                : cumulative_sum_kernel<float>,
                         grid_for(op.x.shape[0] * warp_threads), op.x.shape[0], op.x.shape[1],
                         op.reverse, frame.at(op.x), frame.at(op.y));
          }};
}

Kernel make_kernel(const engine::Rotary& op) {
  const int64_t half = op.x.shape[3] / 2;
  const bool has_quads = !op.interleaved && half % quad == 0 && has_rows_aligned_to(op.x, quad) &&
                         has_rows_aligned_to(op.y, quad) &&
                         (op.cosines.offset | op.sines.offset) % quad == 0;
  const int64_t lanes = has_quads ? quad : 1;
  // Heads come after tokens, as they do in the memory of a projection.
  const pb::Shape loops{op.x.shape[0], op.x.shape[2], op.x.shape[1], half / lanes};
  const auto walk_over = [&](const Tensor& tensor) {
    const pb::Shape strides = tensor.strides();
    return Walk(loops, {strides[0], strides[2], strides[1], op.interleaved ? 2 : lanes});
  };
  const int64_t sample_angles = op.cosines.shape[0] > 1 ? op.x.shape[2] * half : 0;
  const Pairs pairs{pb::element_count(loops),  op.interleaved ? 1 : half,
                    op.inverse ? -1.0F : 1.0F, walk_over(op.x),
                    walk_over(op.y),           Walk(loops, {sample_angles, half, 0, lanes})};
  return {"rotary", [=](const Frame& frame) {
            queue_kernel(frame.context, has_quads ? rotary_kernel<quad> : rotary_kernel<1>,
                         grid_for(pairs.steps), pairs, array_of(frame, op.x),
                         frame.at<float>(op.cosines), frame.at<float>(op.sines),
                         array_of(frame, op.y));
          }};
}

}  // namespace gpu
