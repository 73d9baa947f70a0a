// Rotary positions turn pairs of the last axis by an angle that grows with the token.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The compound op "rotary" turns each pair (a, b) into (a cos - b sin, b cos + a sin). With
// `inverse`, which is its backward pass, the sines count as negated. Element i pairs with
// i + width / 2 or, if `interleaved`, with its neighbour.
//
// x and y are [batch, heads, tokens, width] in the compute type: views with any offset and strides,
// but 1 along the width. y has no gaps, and may be the same view as x. The tables are planar in the
// exact type, as [1 or batch, tokens, width / 2].
struct Rotary {
  bool interleaved;
  bool inverse;
  Tensor x, cosines, sines, y;

  static Rotary of(const Call& call);
};

}  // namespace engine
