// Convolutions. Operands are dense, in the compute type and the layout of the formats, unless a
// comment says otherwise.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"
#include "plugins/backends/graph/window.hpp"

namespace engine {

// A max pool that a convolution does itself, so that only pooled values are kept. Its windows are
// 2 by 2 and one or two planes deep, and lie side by side from the origin.
struct FoldedPool {
  int64_t planes = 0;
  Shape input;     // the shape of the convolution's own result
  Tensor winners;  // as a max pool's; absent in inference

  explicit operator bool() const { return planes > 0; }
};

// The op "conv": y = pool(activation(x * w + bias + addend)), a cross-correlation with w as
// [outputs, inputs / groups, window...]. The bias may be absent. The activation, the pool and the
// addend come from fusion, where the device has such a kernel; y may be at the addend's address.
struct ConvForward {
  Window window;
  Activation activation;
  Tensor x, w, bias, y;
  FoldedPool pool;
  Tensor addend;

  static ConvForward of(const Call& call);
  [[nodiscard]] Tensors operands() const { return {x, w, bias, y, pool.winners, addend}; }
};

// What fusion may have a convolution's backward passes take `dy` back through first. `y` is the
// layer's final result, and is absent with no activation.
struct Epilogue {
  Activation activation;
  Tensor y;
  FoldedPool pool;
};

// The op "conv_data_gradient", which is also a transposed convolution. Fusion may give it an
// addend to add to dx, and dx may be at that one's address.
struct ConvBackwardData {
  Window window;
  Tensor dy, w, dx;
  Epilogue epilogue;
  Tensor addend;

  static ConvBackwardData of(const Call& call);
  [[nodiscard]] Tensors operands() const {
    return {dy, w, dx, epilogue.y, epilogue.pool.winners, addend};
  }
};

// The op "conv_weight_gradient". dw is fp32, and so is dbias, which only fusion adds.
struct ConvBackwardWeights {
  Window window;
  Tensor x, dy, dw;
  Epilogue epilogue;
  Tensor dbias;

  static ConvBackwardWeights of(const Call& call);
  [[nodiscard]] Tensors operands() const {
    return {x, dy, dw, epilogue.y, epilogue.pool.winners, dbias};
  }
};

// The inputs of "conv" are x, w, bias and addend, and its results y and winners. Those of
// "conv_data_gradient" are dy, w, y, winners and addend, and of "conv_weight_gradient" dy, x, y and
// winners. A folded pool is the attribute `pool_planes`.
Value conv(Builder& builder, Value x, Value w, Value bias, const Window& window);
Value conv_data_gradient(Builder& builder, Value dy, Value w, const Window& window, Shape x_shape);
Value conv_weight_gradient(Builder& builder, Value dy, Value x, const Window& window);

}  // namespace engine
