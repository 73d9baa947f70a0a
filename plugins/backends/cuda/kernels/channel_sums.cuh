// Sums over each channel of a tensor, in one kernel and a fixed order.
//
// The grid splits the channels across, and the pixels down into shares. In channels-last order a
// block's threads are `columns` packs of channels across by rows of pixels down, so that each row
// is read in one piece. In planar order a block takes one channel. The block that ends up with the
// totals of its channels (grid_sum.cuh) calls `finish` for each.
//
//   struct Terms {
//     static constexpr int count;  // sums for each channel
//     // Once in each thread, with the first of its channels.
//     __device__ void begin(int64_t channel);
//     // The N elements that start at the site. A thread loads at several before it adds at any.
//     __device__ Loaded load(const Site& at) const;
//     __device__ void add(const Site& at, const Loaded& loaded, Floats<N>* sums) const;
//   };
//   struct Finish { __device__ void operator()(int64_t channel, const float* sums) const; };
#pragma once

#include <bit>

#include "plugins/backends/cuda/kernels/divisor.hpp"
#include "plugins/backends/cuda/kernels/grid_sum.cuh"

namespace gpu {

// Left to choose, the compiler may spill registers to fit more blocks on a multiprocessor.
constexpr int least_resident_blocks = 2;

struct Site {
  int64_t offset;
  int64_t sample;
  int64_t channel;
  int64_t position;
};

struct SumTiling {
  using Sum = GridSum<float>;
  // About what a large GPU holds at once; more would only lengthen the sum over the shares.
  static constexpr int64_t wanted_blocks = 256;
  static constexpr int packs_at_once = 4;
  // One line of cache.
  static constexpr uint64_t most_columns = 8;

  SumTiling(const engine::Extent& whole, int lanes) : extent(whole), positions(whole.positions) {
    int64_t packs_down = extent.batch * extent.positions;
    if (extent.channels_last) {
      const int64_t packs = extent.channels / lanes;
      columns = static_cast<unsigned>(std::min<uint64_t>(std::bit_ceil<uint64_t>(packs),
                                                         lanes > 1 ? most_columns : warp_threads));
      width = columns * lanes;
      blocks_across = (packs + columns - 1) / columns;
    } else {
      packs_down /= lanes;
      blocks_across = extent.channels;
    }
    const int64_t block_packs = int64_t{block_threads} / columns * packs_at_once;
    shares = static_cast<unsigned>(std::clamp<int64_t>(wanted_blocks / blocks_across, 1,
                                                       ceil_divide(packs_down, block_packs)));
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

// Adds the terms of one channel, or pack of channels, at pixels from `first` in steps of `stride`.
template <bool ChannelsLast, int N, class Terms>
__device__ void add_terms(const SumTiling& tiling, Terms terms, int64_t channel, int64_t first,
                          int64_t stride, Floats<N>* sums) {
  const engine::Extent& extent = tiling.extent;
  const int64_t pixels = extent.batch * extent.positions;
  const auto site_at = [&](int64_t pixel) {
    const int64_t sample = tiling.positions.wide_quotient(pixel);
    const int64_t position = pixel - sample * extent.positions;
    return Site{ChannelsLast ? pixel * extent.channels + channel
                             : (sample * extent.channels + channel) * extent.positions + position,
                sample, channel, position};
  };
  terms.begin(channel);
#pragma unroll 1
  for (; first < pixels; first += SumTiling::packs_at_once * stride) {
    decltype(terms.load(Site{})) loaded[SumTiling::packs_at_once] = {};
    PB_UNROLL
    for (int k = 0; k < SumTiling::packs_at_once; ++k) {
      if (first + k * stride < pixels) {
        loaded[k] = terms.load(site_at(first + k * stride));
      }
    }
    // Rolled up, since some terms are long.
#pragma unroll 1
    for (int k = 0; k < SumTiling::packs_at_once && first + k * stride < pixels; ++k) {
      terms.add(site_at(first + k * stride), loaded[0], sums);
      PB_UNROLL
      for (int later = 1; later < SumTiling::packs_at_once; ++later) {
        loaded[later - 1] = loaded[later];
      }
    }
  }
}

template <int N, class Terms, class Finish>
__global__ void __launch_bounds__(block_threads, least_resident_blocks)
    channels_last_sums(SumTiling tiling, SumTiling::Sum sum, Terms terms, Finish finish) {
  await_previous_kernel();
  __shared__ float staged[Terms::count * block_threads * N];
  const engine::Extent& extent = tiling.extent;
  const unsigned rows = block_threads / tiling.columns;
  const int64_t channel =
      int64_t{blockIdx.x} * tiling.width + int64_t{threadIdx.x % tiling.columns} * N;

  Floats<N> sums[Terms::count] = {};
  if (channel < extent.channels) {
    add_terms<true>(tiling, terms, channel,
                    int64_t{blockIdx.y} * rows + threadIdx.x / tiling.columns,
                    int64_t{gridDim.y} * rows, sums);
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
  // The width is at most 64, so the block has a thread for each of its channels.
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
  await_previous_kernel();
  Floats<N> sums[Terms::count] = {};
  add_terms<false>(tiling, terms, blockIdx.x,
                   (int64_t{blockIdx.y} * block_threads + threadIdx.x) * N,
                   int64_t{gridDim.y} * block_threads * N, sums);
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
  queue_kernel(frame.context,
               tiling.extent.channels_last ? channels_last_sums<N, Terms, Finish>
                                           : planar_sums<N, Terms, Finish>,
               tiling.grid(), tiling, SumTiling::sum_in(frame, partials), terms, finish);
}

}  // namespace gpu
