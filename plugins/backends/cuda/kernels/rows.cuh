// For kernels that give each row of a matrix a block, which reads it again from its cache in each
// pass.
#pragma once

#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {

// A block has one row, in which its threads take N consecutive elements in turn.
struct Rows {
  int64_t count;
  int64_t columns;

  explicit Rows(const Tensor& matrix) : count(matrix.shape[0]), columns(matrix.shape[1]) {
    if (count > INT32_MAX) {
      throw pb::Unsupported("the GPU's norms and softmax take fewer than 2^31 rows");
    }
  }

  // Calls body(offset, column) for the thread's own elements.
  template <int N, class Body>
  __device__ void for_each_pack(const Body& body) const {
#pragma unroll 1
    for (int64_t column = int64_t{threadIdx.x} * N; column < columns;
         column += int64_t{blockDim.x} * N) {
      body(blockIdx.x * columns + column, column);
    }
  }
  // The sum of term(value) over a row, in every thread.
  template <int N, class Term>
  [[nodiscard]] __device__ float sum(const Array& x, const Term& term) const {
    float total = 0;
    for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
      const Floats<N> values = x.load<N>(at);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        total += term(values.lanes[n]);
      }
    });
    return sum_over_block(total);
  }
  __device__ static float sum_over_block(float value) {
    return blockDim.x == warp_threads ? pb::cuda::warp_sum(value) : pb::cuda::block_sum(value);
  }
  __device__ static float maximum_over_block(float value) {
    return blockDim.x == warp_threads ? warp_max(value) : block_max(value);
  }

  [[nodiscard]] bool has_quads() const { return columns % quad == 0; }
  template <class Function, class... Arguments>
  void queue(const Frame& frame, Function wide, Function narrow,
             const Arguments&... arguments) const {
    constexpr int64_t elements_for_a_thread = 8;
    const uint64_t threads = std::clamp<uint64_t>(
        std::bit_floor<uint64_t>(columns / elements_for_a_thread), warp_threads, block_threads);
    queue_kernel(frame.context, has_quads() ? wide : narrow,
                 {dim3(static_cast<unsigned>(count)), dim3(static_cast<unsigned>(threads))}, *this,
                 arguments...);
  }
};

}  // namespace gpu
