// Wide memory access. A thread takes N consecutive elements of type T in one instruction, and
// computes on them as floats. N fills 16 bytes where the shape allows it, and is 1 elsewhere.
#pragma once

#include <plugbench/cuda.hpp>

#include "plugins/backends/cuda/kernels/kernels.hpp"

namespace gpu {

using pb::cuda::block_threads;
using pb::cuda::first_index;
using pb::cuda::grid_for;
using pb::cuda::index_stride;
using pb::cuda::launch;
using pb::cuda::warp_threads;

template <int N>
using Floats = pb::cuda::Pack<float, N>;

template <int N, class T>
__device__ Floats<N> load(const T* address) {
  const auto stored = pb::cuda::Pack<T, N>::load(address);
  Floats<N> values;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    values.lanes[n] = static_cast<float>(stored.lanes[n]);
  }
  return values;
}

template <int N, class T>
__device__ void store(const Floats<N>& values, T* address) {
  pb::cuda::Pack<T, N> stored;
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

__device__ inline float warp_max(float value) {
  for (int distance = warp_threads / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

// The contiguous run within which a thread's elements have consecutive channels, or all the same.
inline int64_t run_of(const engine::Extent& extent) {
  return extent.channels_last ? extent.channels : extent.positions;
}

__device__ inline int64_t channel_at(const engine::Extent& extent, int64_t offset) {
  return (extent.channels_last ? offset : offset / extent.positions) % extent.channels;
}

// Each lane's entry in an array with one for each channel, given the first lane's channel.
template <int N, class T>
__device__ Floats<N> load_channels(const T* values, const engine::Extent& extent, int64_t channel) {
  if (extent.channels_last) {
    return load<N>(values + channel);
  }
  const auto value = static_cast<float>(values[channel]);
  Floats<N> result;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    result.lanes[n] = value;
  }
  return result;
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
    constexpr int widest = 16 / sizeof(T);
    if (run % widest == 0) {
      body(Lanes<T, widest>{});
    } else {
      body(Lanes<T, 1>{});
    }
  });
}

}  // namespace gpu
