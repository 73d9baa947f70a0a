// Picking along an axis by indices, and its gradient.
#pragma once

#include "plugins/backends/graph/definition.hpp"

namespace engine {

// In both, the operands are planar, and `indices` is [count] of int64. A negative index counts from
// the end. One that is out of range is an error on the host, and must give NaN on a GPU.

// The op "gather": y[o, i, j] = x[o, indices[i], j]. x and y have one type, of 1 to 8 bytes.
struct Gather {
  Tensor x, indices, y;

  static Gather of(const Call& call);
};

// The op "scatter_add": y starts as 0, and y[o, indices[i], j] += x[o, i, j]. x is in the compute
// type or fp32, and y in the exact type. With an addend, which comes from fusion, y starts as that,
// and may be at its address.
struct ScatterAdd {
  Tensor x, indices, y;
  Tensor addend;

  static ScatterAdd of(const Call& call);
};

// The axes of `indices` take the place of `axis`.
Value gather(Builder& builder, Value x, Value indices, size_t axis);
Value gather(Builder& builder, Value x, const std::vector<int64_t>& indices, size_t axis);
// The gradient of the second, for an axis of this length.
Value scatter_add(Builder& builder, Value x, const std::vector<int64_t>& indices, size_t axis,
                  int64_t length);

// That input. Throws if it is not integers, or is known to lie outside this many rows.
Value checked_indices(const Definition& definition, size_t input, int64_t length);
// An index from 0. Throws if it is out of range.
int64_t checked_index(int64_t index, int64_t length);

}  // namespace engine
