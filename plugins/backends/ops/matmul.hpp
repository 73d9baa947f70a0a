// Matrix products, which dense layers and their gradients are too.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "matmul": y = activation(a b + bias + addend), for each matrix of a batch.
//
// a is [batch..., rows, depth] and b [batch..., depth, columns], in the compute type. They are
// views with offsets that need not be aligned. A batch axis has any stride, 0 too. Each matrix is
// row-major or transposed, and may have gaps between its rows or columns. y is planar, in the
// compute type or, as a weight's gradient, in fp32. The bias is [columns] in the compute type, or
// absent, as it always is with batch axes.
//
// The rest comes from fusion. The activation is any function of one argument. The addend is planar
// in y's type, and y may be at its address. With an elementwise `update`, y has no buffer: each
// piece of it is the gradient for that piece of the weight, to be used while it is in cache.
struct Matmul {
  Tensor a, b, bias, y;
  Activation activation;
  Tensor addend;
  WeightUpdate update;

  static Matmul of(const Call& call);
  [[nodiscard]] Call call() const;
  [[nodiscard]] Tensors operands() const { return update.operands({a, b, bias, y, addend}); }
};

// How each matrix of a product's operand is stored.
struct MatrixLayout {
  bool transposed;
  int64_t leading_stride;  // from one row to the next or, if it is transposed, one column
};
// Nothing for a view that is neither.
std::optional<MatrixLayout> matrix_layout(const Tensor& matrices);

// Both have two axes or more, and their batch axes broadcast. A bias needs a b of two axes.
Value matmul(Builder& builder, Value a, Value b, Value bias = {});
// a^T b, for two matrices with a row for each sample: the gradient of a weight.
Value sum_of_outer_products(Builder& builder, Value a, Value b, PbType type);

}  // namespace engine
