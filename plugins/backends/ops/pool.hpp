// Pools. Operands are dense, in the compute type and the layout of the formats.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"
#include "plugins/backends/graph/window.hpp"

namespace engine {

// The op "max_pool". `winners` has y's shape and layout, and holds each maximum's row-major place
// in its whole window, padding included: as uint8 for windows of up to 128 elements, and as int32
// beyond. The first of equal values wins. It is absent where no gradient is taken.
struct MaxPoolForward {
  Window window;
  Tensor x, y, winners;

  static MaxPoolForward of(const Call& call);
};

// The op "max_pool_gradient". Fusion may have it first do an ActivationBackward on `dy`. `y` is
// then the pool's result, and is absent with no activation.
struct MaxPoolBackward {
  Window window;
  Tensor dy, winners, dx;
  Activation activation;
  Tensor y, dbias;

  static MaxPoolBackward of(const Call& call);
};

// The op "average_pool".
struct AveragePoolForward {
  Window window;
  Tensor x, y;

  static AveragePoolForward of(const Call& call);
};

// The op "average_pool_gradient".
struct AveragePoolBackward {
  Window window;
  Tensor dy, dx;

  static AveragePoolBackward of(const Call& call);
};

// The result and the winners.
Values max_pool(Builder& builder, Value x, const Window& window, bool round_up = false);
// Its inputs are dy, winners and y, and its results dx and dbias.
Value max_pool_gradient(Builder& builder, Value dy, Value winners, const Window& window,
                        Shape x_shape);

}  // namespace engine
