// Running sums, such as those that turn a padding mask into positions.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "cumulative_sum": y[r, i] = x[r, 0] + ... + x[r, i], on planar [rows, columns]. Both are
// int64, or both in the exact type.
struct CumulativeSum {
  bool reverse;  // the sums run from the last column down to i
  Tensor x, y;

  static CumulativeSum of(const Call& call);
};

// Along the last axis.
Value cumulative_sum(Builder& builder, Value x, bool reverse = false);

}  // namespace engine
