// MatMul and Gemm.
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

[[noreturn]] void refuse_factors(const Value& a, const Value& b) {
  throw pb::Error(std::format("its inputs {} and {} cannot be multiplied", pb::to_string(a.shape),
                              pb::to_string(b.shape)));
}

Shape batch_axes_of(const Value& matrices) {
  return {matrices.shape.begin(), matrices.shape.end() - 2};
}

Values multiply_matrices(Operation& node) {
  const Value& left = node.input(0);
  const Value& right = node.input(1);
  if (left.rank() == 0 || right.rank() == 0) {
    refuse_factors(left, right);
  }
  const Value a = left.rank() == 1 ? reshape(left, {1, left.shape[0]}) : left;
  Value b = right.rank() == 1 ? reshape(right, {right.shape[0], 1}) : right;
  const Shape matrix(b.shape.end() - 2, b.shape.end());
  if (a.shape.back() != matrix[0]) {
    refuse_factors(left, right);
  }
  Shape shape = broadcast_shapes(batch_axes_of(a), batch_axes_of(b));
  if (left.rank() > 1) {
    shape.push_back(a.shape[a.rank() - 2]);
  }
  if (right.rank() > 1) {
    shape.push_back(matrix[1]);
  }
  if (a.is_empty() || b.is_empty()) {
    return {node.builder.constant(shape, {0}, left.kind)};
  }
  // With one matrix on the right, the whole batch is one product.
  if (b.count() == pb::element_count(matrix)) {
    b = reshape(b, matrix);
  }
  const Value y = node.builder.op("matmul", {cast(a, Kind::real), cast(b, Kind::real)});
  return {cast(reshape(y, shape), left.kind)};
}

Values multiply_and_add(Operation& node) {
  Builder& builder = node.builder;
  require_rank(node.input(0), 2, 2, "its first input");
  require_rank(node.input(1), 2, 2, "its second input");
  const Value a = node.flag("transA") ? transpose(node.input(0), {1, 0}) : node.input(0);
  const Value b = builder.trained(node.input(1));
  const bool outputs_first = node.flag("transB");
  if (a.shape[1] != b.shape[outputs_first ? 1 : 0]) {
    refuse_factors(node.input(0), b);
  }
  const Shape shape{a.shape[0], b.shape[outputs_first ? 0 : 1]};
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  Value c = beta != 0 ? builder.trained(node.optional_input(2)) : Value{};
  if (c && broadcast_shapes(c.shape, shape) != shape) {
    throw pb::Error(std::format("its third input {} does not broadcast to the product {}",
                                pb::to_string(c.shape), pb::to_string(shape)));
  }
  c = c && beta != 1 ? c * beta : c;
  Value y;
  if (a.is_empty() || b.is_empty()) {
    y = builder.constant(shape, {0});
  } else {
    const bool is_bias = c && alpha == 1 && c.kind == Kind::real &&
                         (c.shape == Shape{shape[1]} || c.shape == Shape{1, shape[1]});
    const Value bias = is_bias ? reshape(std::exchange(c, {}), {shape[1]}) : Value{};
    y = builder.op("linear", {cast(a, Kind::real), cast(b, Kind::real), bias},
                   pb::Spec().set("transposed", !outputs_first));
  }
  y = alpha != 1 ? y * alpha : y;
  return {cast(c ? y + c : y, a.kind)};
}

Operators product_operators() {
  return {{"MatMul", multiply_matrices}, {"Gemm", multiply_and_add}};
}

const Registration product_registration(product_operators);

}  // namespace
}  // namespace onnx_model
