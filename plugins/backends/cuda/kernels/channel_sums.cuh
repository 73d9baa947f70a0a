// Sums over each channel of a tensor, in two kernels and a fixed order, with no atomics.
//
// The first splits the tensor into shares and writes partial[sum][channel][share]. In channels-last
// order a block's threads are `columns` packs of channels across by rows of pixels down, so that
// each row is read in one piece. In planar order a block takes one channel. The second kernel gives
// each channel a warp, which adds its shares and calls `finish`.
//
//   struct Terms {
//     static constexpr int count;  // sums for each channel
//     // Adds the N elements at `offset`, the first of which is in `channel`.
//     __device__ void operator()(int64_t offset, int64_t channel, Floats<N>* sums) const;
//   };
//   struct Finish { __device__ void operator()(int64_t channel, const float* sums) const; };
#pragma once

#include <bit>

#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {

struct SumTiling {
  // Enough to fill the largest GPU once; more would only lengthen the second kernel.
  static constexpr int64_t wanted_blocks = 1024;
  static constexpr int64_t least_packs_for_a_thread = 4;

  SumTiling(const engine::Extent& whole, int lanes) : extent(whole) {
    int64_t packs_down = extent.batch * extent.positions;
    if (extent.channels_last) {
      const int64_t packs = extent.channels / lanes;
      columns = static_cast<unsigned>(std::min<uint64_t>(std::bit_ceil<uint64_t>(packs), 32));
      blocks_across = (packs + columns - 1) / columns;
    } else {
      packs_down /= lanes;
      blocks_across = extent.channels;
    }
    const int64_t block_packs = block_threads / columns * least_packs_for_a_thread;
    shares = std::min((packs_down + block_packs - 1) / block_packs,
                      (wanted_blocks + blocks_across - 1) / blocks_across);
  }

  [[nodiscard]] uint64_t workspace_bytes(int sums) const {
    return engine::aligned(sizeof(float) * sums * extent.channels * shares);
  }

  engine::Extent extent;
  unsigned columns = 1;
  int64_t blocks_across;
  int64_t shares;
};

template <int N, class Terms>
__global__ void __launch_bounds__(block_threads)
    channels_last_sums(SumTiling tiling, Terms terms, float* partials) {
  __shared__ float staged[Terms::count * block_threads * N];
  const int64_t channels = tiling.extent.channels;
  const int64_t pixels = tiling.extent.batch * tiling.extent.positions;
  const unsigned rows = block_threads / tiling.columns;
  const unsigned width = tiling.columns * N;
  const int64_t first_channel = int64_t{blockIdx.x} * width;
  const int64_t channel = first_channel + int64_t{threadIdx.x % tiling.columns} * N;

  Floats<N> sums[Terms::count] = {};
  if (channel < channels) {
    for (int64_t pixel = int64_t{blockIdx.y} * rows + threadIdx.x / tiling.columns; pixel < pixels;
         pixel += int64_t{gridDim.y} * rows) {
      terms(pixel * channels + channel, channel, sums);
    }
  }
  if (partials == nullptr) {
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
  // `width` is at most 32 packs of 8, so the block has a thread for each of its channels.
  if (threadIdx.x < width && first_channel + threadIdx.x < channels) {
    for (int k = 0; k < Terms::count; ++k) {
      float total = 0;
      for (unsigned row = 0; row < rows; ++row) {
        total += staged[(k * rows + row) * width + threadIdx.x];
      }
      partials[(k * channels + first_channel + threadIdx.x) * gridDim.y + blockIdx.y] = total;
    }
  }
}

template <int N, class Terms>
__global__ void __launch_bounds__(block_threads)
    planar_sums(engine::Extent extent, Terms terms, float* partials) {
  const int64_t channel = blockIdx.x;
  Floats<N> sums[Terms::count] = {};
  for (int64_t i = (int64_t{blockIdx.y} * block_threads + threadIdx.x) * N;
       i < extent.batch * extent.positions; i += int64_t{gridDim.y} * block_threads * N) {
    terms(extent.offset(i / extent.positions, channel, i % extent.positions), channel, sums);
  }
  if (partials == nullptr) {
    return;
  }
  PB_UNROLL
  for (int k = 0; k < Terms::count; ++k) {
    float total = 0;
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      total += sums[k].lanes[n];
    }
    total = pb::cuda::block_sum(total);
    if (threadIdx.x == 0) {
      partials[(k * extent.channels + channel) * gridDim.y + blockIdx.y] = total;
    }
  }
}

template <int Count, class Finish>
__global__ void finish_sums(int64_t channels, int64_t shares, const float* partials,
                            Finish finish) {
  const unsigned lane = threadIdx.x % warp_threads;
  for (int64_t channel = first_index() / warp_threads; channel < channels;
       channel += index_stride() / warp_threads) {
    float sums[Count] = {};
    PB_UNROLL
    for (int k = 0; k < Count; ++k) {
      for (int64_t share = lane; share < shares; share += warp_threads) {
        sums[k] += partials[(k * channels + channel) * shares + share];
      }
      sums[k] = pb::cuda::warp_sum(sums[k]);
    }
    if (lane == 0) {
      finish(channel, sums);
    }
  }
}

// With no `partials`, only the terms' side effects happen.
template <int N, class Terms, class Finish>
void queue_channel_sums(const PbContext& context, const SumTiling& tiling, float* partials,
                        const Terms& terms, const Finish& finish) {
  const engine::Extent& extent = tiling.extent;
  const pb::cuda::Grid grid{
      dim3(static_cast<unsigned>(tiling.blocks_across), static_cast<unsigned>(tiling.shares))};
  if (extent.channels_last) {
    launch(context, channels_last_sums<N, Terms>, grid, tiling, terms, partials);
  } else {
    launch(context, planar_sums<N, Terms>, grid, extent, terms, partials);
  }
  if (partials != nullptr) {
    launch(context, finish_sums<Terms::count, Finish>, grid_for(extent.channels * warp_threads),
           extent.channels, tiling.shares, partials, finish);
  }
}

}  // namespace gpu
