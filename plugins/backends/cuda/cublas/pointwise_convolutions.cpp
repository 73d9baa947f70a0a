#include "plugins/backends/cuda/cublas/pointwise_convolutions.hpp"

#include <algorithm>

namespace gpu {
namespace {

using engine::Tensor;

bool is_pointwise(const engine::Window& window, const Tensor& x, const Tensor& y) {
  const auto all_are = [](const pb::Shape& values, int64_t wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  return all_are(window.size, 1) && all_are(window.stride, 1) && all_are(window.before, 0) &&
         all_are(window.after, 0) && window.groups == 1 && x.is_in(engine::Layout::channels_last) &&
         y.is_in(engine::Layout::channels_last);
}

// With a column for each channel. This serves the weights too.
Tensor as_matrix(const Tensor& tensor) {
  return tensor ? tensor.reshaped({tensor.count() / tensor.shape[1], tensor.shape[1]}) : tensor;
}

Tensor transposed(const Tensor& matrix) {
  return matrix.viewed({matrix.shape[1], matrix.shape[0]}, {1, matrix.shape[1]});
}

}  // namespace

std::optional<engine::Matmul> as_product(const engine::ConvForward& op) {
  if (!is_pointwise(op.window, op.x, op.y)) {
    return std::nullopt;
  }
  return engine::Matmul{as_matrix(op.x), transposed(as_matrix(op.w)), op.bias, as_matrix(op.y),
                        op.activation,   as_matrix(op.addend)};
}

std::optional<engine::Matmul> as_product(const engine::ConvBackwardData& op) {
  if (!is_pointwise(op.window, op.dx, op.dy)) {
    return std::nullopt;
  }
  return engine::Matmul{as_matrix(op.dy),    as_matrix(op.w), {}, as_matrix(op.dx), {},
                        as_matrix(op.addend)};
}

std::optional<engine::Matmul> as_product(const engine::ConvBackwardWeights& op) {
  if (!is_pointwise(op.window, op.x, op.dy)) {
    return std::nullopt;
  }
  return engine::Matmul{transposed(as_matrix(op.dy)), as_matrix(op.x), {}, as_matrix(op.dw)};
}

}  // namespace gpu
