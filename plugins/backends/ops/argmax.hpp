// The place of the largest value.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "argmax". x is planar [rows, columns] in the compute type, and y is [rows] of int64. The
// first of equal maxima wins, and a NaN counts as larger than any number.
struct Argmax {
  Tensor x, y;

  static Argmax of(const Call& call);
};

// Along the last axis, which the result lacks.
Value argmax(Builder& builder, Value x);

}  // namespace engine
