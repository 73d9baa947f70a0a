// The places of the largest values, in their order.
#pragma once

#include <cmath>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "top_k". x is planar [rows, columns] in the compute type, fp32 or int64, and y is
// [rows, count] of int64: the first columns of each row in the order of `comes_before`.
struct TopK {
  Tensor x, y;

  static TopK of(const Call& call);
};

// Larger values come first, a NaN before any number, and equal values in the order of their places.
template <class T>
PB_HOST_DEVICE bool comes_before(T a, int64_t place_of_a, T b, int64_t place_of_b) {
  if (std::isnan(a) != std::isnan(b)) {
    return std::isnan(a);
  }
  return a > b || (!(a < b) && place_of_a < place_of_b);
}

}  // namespace engine
