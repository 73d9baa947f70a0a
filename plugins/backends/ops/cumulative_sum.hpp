// Running sums of integers, which turn a padding mask into positions.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "cumulative_sum": y[r, i] = x[r, 0] + ... + x[r, i], on planar [rows, columns] of int64.
struct CumulativeSum {
  Tensor x, y;

  static CumulativeSum of(const Call& call);
};

// Along the last axis, of integers or booleans.
Value cumulative_sum(Builder& builder, Value x);

}  // namespace engine
