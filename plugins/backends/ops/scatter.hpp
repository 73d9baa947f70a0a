// Writing rows at places that a tensor gives.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "scatter": y starts as x, and then y[indices[i], j] = combined(y[indices[i], j],
// updates[i, j]) for each i in order. x and y are planar [length, width], and updates is
// [count, width]. All three are in the exact type or int64, and y may be at x's address. The
// indices are as in Gather. Integers are exact up to 2^53.
struct Scatter {
  Function combine;  // add, multiply, maximum, minimum, or none to replace
  Tensor x, indices, updates, y;

  static Scatter of(const Call& call);
};

PB_HOST_DEVICE inline double combined(Function combine, double held, double update) {
  switch (combine) {
    case Function::add: return held + update;
    case Function::multiply: return held * update;
    case Function::maximum: return evaluate(Function::maximum, 0.0, held, update);
    case Function::minimum: return evaluate(Function::minimum, 0.0, held, update);
    default: return update;
  }
}

}  // namespace engine
