// What the kernels that pick or write rows by their indices share.
#pragma once

#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {

// The table is [outer, length, width], and what the indices pick from it [outer, count, width].
struct Lookup {
  Divisor length;
  Divisor count;
  Divisor width;  // in what a thread takes at a time

  Lookup(const Tensor& table, const Tensor& indices, int64_t unit)
      : length(table.shape[1]), count(indices.count()), width(table.shape[2] / unit) {}

  // From 0, or `length` for an index that is out of range.
  [[nodiscard]] __device__ int64_t row_of(int64_t index) const {
    const int64_t row = index < 0 ? index + length.value() : index;
    return row >= 0 && row < length.value() ? row : length.value();
  }
};

}  // namespace gpu
