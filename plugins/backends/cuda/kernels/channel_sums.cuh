// Sums over each channel of a tensor, in one kernel and a fixed order.
//
// The grid splits the channels across, and the pixels down into shares. In channels-last order a
// block's threads are `columns` packs of channels across by rows of pixels down, so that each row
// is read in one piece. In planar order a block takes one channel. The block that ends up with the
// totals of its channels (grid_sum.cuh) calls `finish` for each.
//
//   struct Terms {
//     static constexpr int count;  // sums for each channel
//     // Adds the N elements that start at the site.
//     __device__ void operator()(const Site& at, Floats<N>* sums) const;
//   };
//   struct Finish { __device__ void operator()(int64_t channel, const float* sums) const; };
#pragma once

#include <bit>

#include "plugins/backends/cuda/kernels/divisor.hpp"
#include "plugins/backends/cuda/kernels/grid_sum.cuh"

namespace gpu {

// Left to choose, the compiler may spill registers to fit more blocks on a multiprocessor.
constexpr int least_resident_blocks = 3;

struct Site {
  int64_t offset;
  int64_t sample;
  int64_t channel;
  int64_t position;
};

struct SumTiling {
  using Sum = GridSum<float>;
  // Enough to fill the largest GPU once; more would only lengthen the sum over the shares.
  static constexpr int64_t wanted_blocks = Sum::most_blocks;
  static constexpr int64_t least_packs_for_a_thread = 4;

  SumTiling(const engine::Extent& whole, int lanes) : extent(whole), positions(whole.positions) {
    int64_t packs_down = extent.batch * extent.positions;
    if (extent.channels_last) {
      const int64_t packs = extent.channels / lanes;
      columns = static_cast<unsigned>(std::min<uint64_t>(std::bit_ceil<uint64_t>(packs), 32));
      width = columns * lanes;
      blocks_across = (packs + columns - 1) / columns;
    } else {
      packs_down /= lanes;
      blocks_across = extent.channels;
    }
    const int64_t block_packs = block_threads / columns * least_packs_for_a_thread;
    shares = static_cast<unsigned>(std::min((packs_down + block_packs - 1) / block_packs,
                                            (wanted_blocks + blocks_across - 1) / blocks_across));
  }

  [[nodiscard]] uint64_t workspace_bytes(int sums) const {
    return engine::aligned(sizeof(float) * blocks_across *
                           Sum::partial_count(shares, sums * width));
  }
  [[nodiscard]] uint64_t cache_bytes() const {
    return sizeof(unsigned) * blocks_across * Sum::counter_count(shares);
  }
  [[nodiscard]] pb::cuda::Grid grid() const {
    return {dim3(static_cast<unsigned>(blocks_across), shares)};
  }
  static Sum sum_in(const Frame& frame, float* partials) {
    return {partials, static_cast<unsigned*>(frame.cache)};
  }

  engine::Extent extent;
  Divisor positions;
  unsigned columns = 1;
  unsigned width = 1;  // a block's channels
  int64_t blocks_across;
  unsigned shares;
};

// The block's first threads bring its sums, each for one channel.
template <int Count, class Finish>
__device__ void finish_channels(const SumTiling& tiling, SumTiling::Sum sum, float (&totals)[Count],
                                const Finish& finish) {
  sum.partials += blockIdx.x * SumTiling::Sum::partial_count(tiling.shares, Count * tiling.width);
  sum.counters += blockIdx.x * SumTiling::Sum::counter_count(tiling.shares);
  const int64_t channel = int64_t{blockIdx.x} * tiling.width + threadIdx.x;
  if (sum.add(totals, tiling.width, blockIdx.y, tiling.shares) && threadIdx.x < tiling.width &&
      channel < tiling.extent.channels) {
    finish(channel, totals);
  }
}

template <int N, class Terms, class Finish>
__global__ void __launch_bounds__(block_threads, least_resident_blocks)
    channels_last_sums(SumTiling tiling, SumTiling::Sum sum, Terms terms, Finish finish) {
  __shared__ float staged[Terms::count * block_threads * N];
  const engine::Extent& extent = tiling.extent;
  const unsigned rows = block_threads / tiling.columns;
  const int64_t channel =
      int64_t{blockIdx.x} * tiling.width + int64_t{threadIdx.x % tiling.columns} * N;

  Floats<N> sums[Terms::count] = {};
  for (Cursor at(tiling.positions, int64_t{blockIdx.y} * rows + threadIdx.x / tiling.columns,
                 int64_t{gridDim.y} * rows);
       at.row < extent.batch && channel < extent.channels; at.advance()) {
    const int64_t pixel = at.row * extent.positions + at.column;
    terms(Site{pixel * extent.channels + channel, at.row, channel, at.column}, sums);
  }
  if (sum.partials == nullptr) {
    return;
  }
  PB_UNROLL
  for (int k = 0; k < Terms::count; ++k) {
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      staged[(k * block_threads + threadIdx.x) * N + n] = sums[k].lanes[n];
    }
  }
  __syncthreads();
  // The width is at most 32 packs of 8, so the block has a thread for each of its channels.
  float totals[Terms::count] = {};
  PB_UNROLL
  for (int k = 0; k < Terms::count; ++k) {
    for (unsigned row = 0; row < rows && threadIdx.x < tiling.width; ++row) {
      totals[k] += staged[(k * rows + row) * tiling.width + threadIdx.x];
    }
  }
  finish_channels(tiling, sum, totals, finish);
}

template <int N, class Terms, class Finish>
__global__ void __launch_bounds__(block_threads, least_resident_blocks)
    planar_sums(SumTiling tiling, SumTiling::Sum sum, Terms terms, Finish finish) {
  const engine::Extent& extent = tiling.extent;
  const int64_t channel = blockIdx.x;
  Floats<N> sums[Terms::count] = {};
  for (Cursor at(tiling.positions, (int64_t{blockIdx.y} * block_threads + threadIdx.x) * N,
                 int64_t{gridDim.y} * block_threads * N);
       at.row < extent.batch; at.advance()) {
    const int64_t plane = at.row * extent.channels + channel;
    terms(Site{plane * extent.positions + at.column, at.row, channel, at.column}, sums);
  }
  if (sum.partials == nullptr) {
    return;
  }
  float totals[Terms::count] = {};
  PB_UNROLL
  for (int k = 0; k < Terms::count; ++k) {
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      totals[k] += sums[k].lanes[n];
    }
    totals[k] = pb::cuda::block_sum(totals[k]);
  }
  finish_channels(tiling, sum, totals, finish);
}

// `partials` and the kernel's cache have the sizes that the tiling gives. With no `partials`, only
// the terms' side effects happen.
template <int N, class Terms, class Finish>
void queue_channel_sums(const Frame& frame, const SumTiling& tiling, float* partials,
                        const Terms& terms, const Finish& finish) {
  launch(frame.context,
         tiling.extent.channels_last ? channels_last_sums<N, Terms, Finish>
                                     : planar_sums<N, Terms, Finish>,
         tiling.grid(), tiling, SumTiling::sum_in(frame, partials), terms, finish);
}

}  // namespace gpu
