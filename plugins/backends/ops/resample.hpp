// Interpolation along one axis, by taps that are known when the network is described.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "resample": y[o, i, j] is the sum over t of weights[i, t] * x[o, indices[i, t], j]. The
// operands are planar. x and y are in the compute type, `indices` holds int64 that are in range and
// not negative, and `weights` is in the exact type. A weight of 0 hides even a NaN.
struct Resample {
  Tensor x, indices, weights, y;

  static Resample of(const Call& call);
};

// `indices` and `weights` have `taps` entries for each place of the result.
Value resample(Builder& builder, Value x, size_t axis, int64_t taps, std::vector<double> indices,
               std::vector<double> weights);

}  // namespace engine
