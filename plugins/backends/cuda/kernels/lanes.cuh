// Wide memory access. A thread takes N consecutive elements of type T in one instruction, and
// computes on them as floats. N fills 16 bytes where the shape allows it, and is 1 elsewhere.
#pragma once

#include <numbers>

#include "plugins/backends/cuda/kernels/kernels.hpp"
#include "plugins/backends/cuda/kernels/launch.cuh"

namespace gpu {

using pb::cuda::block_threads;
using pb::cuda::first_index;
using pb::cuda::grid_for;
using pb::cuda::index_stride;
using pb::cuda::Pack;
using pb::cuda::warp_threads;

template <int N>
using Floats = Pack<float, N>;

constexpr int pack_bytes = 16;
template <class T>
constexpr int widest_lanes = pack_bytes / sizeof(T);

// A kernel that wants many loads under way keeps them as they are stored, in fewer registers.
template <class T, int N>
__device__ Floats<N> widen(const Pack<T, N>& stored) {
  Floats<N> values;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    values.lanes[n] = static_cast<float>(stored.lanes[n]);
  }
  return values;
}

template <int N, class T>
__device__ Floats<N> load(const T* address) {
  return widen(Pack<T, N>::load(address));
}

template <int N>
__device__ Floats<N> filled(float value) {
  Floats<N> values;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    values.lanes[n] = value;
  }
  return values;
}

template <int N, class T>
__device__ Floats<N> load_or(const T* values, int64_t at, float otherwise) {
  return values != nullptr ? load<N>(values + at) : filled<N>(otherwise);
}

template <int N, class T>
__device__ void store(const Floats<N>& values, T* address) {
  Pack<T, N> stored;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    stored.lanes[n] = T(values.lanes[n]);
  }
  stored.store(address);
}

template <int N>
__device__ void multiply(Floats<N>& values, const Floats<N>& factors) {
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    values.lanes[n] *= factors.lanes[n];
  }
}

template <int N>
__device__ void add(Floats<N>& values, const Floats<N>& terms) {
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    values.lanes[n] += terms.lanes[n];
  }
}

// Takes the first lane out, and puts `last` in at the end. A loop over the lanes can then stay
// rolled up without indexing them, which would move them to local memory.
template <int N>
__device__ float shift(Floats<N>& values, float last) {
  const float first = values.lanes[0];
  PB_UNROLL
  for (int n = 1; n < N; ++n) {
    values.lanes[n - 1] = values.lanes[n];
  }
  values.lanes[N - 1] = last;
  return first;
}

// Within two units in the last place, beside the rounding of its argument. Tiny results are 0.
__device__ inline float fast_exp2(float power) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#else
  return std::exp2(power);
#endif
}

__device__ inline float fast_exp(float power) {
  return fast_exp2(power * std::numbers::log2e_v<float>);
}

__device__ inline float fast_reciprocal(float value) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return 1 / value;
#endif
}

__device__ inline float warp_max(float value) {
  for (int distance = warp_threads / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

// As pb::cuda::block_sum.
__device__ inline float block_max(float value) {
  __shared__ float warp_maxima[warp_threads];
  const unsigned lane = threadIdx.x % warp_threads;
  value = warp_max(value);
  if (lane == 0) {
    warp_maxima[threadIdx.x / warp_threads] = value;
  }
  __syncthreads();
  value = lane < blockDim.x / warp_threads ? warp_maxima[lane] : -INFINITY;
  __syncthreads();
  return warp_max(value);
}

// The contiguous run within which a thread's elements have consecutive channels, or all the same.
inline int64_t run_of(const engine::Extent& extent) {
  return extent.channels_last ? extent.channels : extent.positions;
}

// Each lane's entry in an array with one for each channel, given the first lane's channel.
template <int N, class T>
__device__ Floats<N> load_channels(const T* values, const engine::Extent& extent, int64_t channel) {
  return extent.channels_last ? load<N>(values + channel)
                              : filled<N>(static_cast<float>(values[channel]));
}

template <class Body>
void with_compute_type(PbType type, const Body& body) {
  pb::dispatch<float, pb::Bfloat16, pb::Float16>(type, body);
}

template <class T, int N>
struct Lanes {
  using Type = T;
  static constexpr int count = N;
};

// Calls `body` with the widest Lanes that divide `run`.
template <class Body>
void with_lanes(PbType type, int64_t run, const Body& body) {
  with_compute_type(type, [&](auto value) {
    using T = decltype(value);
    if (run % widest_lanes<T> == 0) {
      body(Lanes<T, widest_lanes<T>>{});
    } else {
      body(Lanes<T, 1>{});
    }
  });
}

}  // namespace gpu
