#include "tests/gpu/libraries/cudnn_operations.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "tests/gpu/libraries/cudnn_double.hpp"
#include "tests/gpu/libraries/elements.hpp"

namespace doubles {
namespace {

using Read = std::function<Values(const Operand&)>;

// For each element of `whole`, the index of its own in `part`. A shorter axis of that serves runs
// of equal length: all of the axis if it has one element, and groups of heads otherwise.
Shape places_in(const Shape& part, const Shape& whole) {
  require(part.size() == whole.size(), "the operands have different numbers of axes");
  Shape places{0};
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    require(whole[axis] % part[axis] == 0, "an operand does not broadcast");
    Shape longer;
    longer.reserve(places.size() * whole[axis]);
    for (const int64_t place : places) {
      for (int64_t i = 0; i < whole[axis]; ++i) {
        longer.push_back(place * part[axis] + i / (whole[axis] / part[axis]));
      }
    }
    places = std::move(longer);
  }
  return places;
}

double apply(cudnnPointwiseMode_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return x > b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    case CUDNN_POINTWISE_RELU_FWD: return x < 0 ? 0 : x;
    case CUDNN_POINTWISE_ELU_FWD: return x < 0 ? std::expm1(x) : x;
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    default: throw std::invalid_argument("the double lacks this pointwise mode");
  }
}

cudnnPointwiseMode_t mode_of(const Record& function) {
  const auto mode = function.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  const char* mistake = std::getenv(mistaken_mode_variable);
  int meant = -1;
  int taken = -1;
  std::istringstream(mistake != nullptr ? mistake : "-1 -1") >> meant >> taken;
  return static_cast<int>(mode) == meant ? static_cast<cudnnPointwiseMode_t>(taken) : mode;
}

Values pointwise(const Record& operation, const Shape& shape, const Read& read) {
  const Record& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const cudnnPointwiseMode_t mode = mode_of(function);
  if (mode == CUDNN_POINTWISE_GEN_INDEX) {
    const auto axis = function.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    Shape line(shape.size(), 1);
    line.at(axis) = shape[axis];
    const Shape indices = places_in(line, shape);
    return {indices.begin(), indices.end()};
  }
  const auto input = [&](Record::Attribute role) {
    if (!operation.parts.contains(role)) {
      return Values(pb::element_count(shape));
    }
    const Operand operand(operation.part(role));
    Values own = read(operand);
    if (operand.dimensions == shape) {
      return own;
    }
    Values spread;
    for (const int64_t place : places_in(operand.dimensions, shape)) {
      spread.push_back(own[place]);
    }
    return spread;
  };
  Values x = input(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  const Values b = input(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  const Values t = input(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = apply(mode, x[i], b[i], t[i]);
  }
  return x;
}

Values matmul(const Record& operation, const Shape& shape, const Read& read) {
  const Operand a(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  const Operand b(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  const int64_t rows = shape.at(2);
  const int64_t columns = shape.at(3);
  const int64_t terms = a.dimensions.at(3);
  require(a.dimensions[2] == rows && b.dimensions.at(2) == terms && b.dimensions.at(3) == columns,
          "the matrices of a product do not fit");
  const Shape in_a = places_in({a.dimensions[0], a.dimensions[1]}, {shape[0], shape[1]});
  const Shape in_b = places_in({b.dimensions[0], b.dimensions[1]}, {shape[0], shape[1]});
  // Tensor cores take both factors in the narrower type.
  Values left = read(a);
  const Values right = read(b);
  for (double& value : left) {
    value = rounded(value, b.type);
  }
  Values product(pb::element_count(shape));
  for (int64_t row = 0; row < std::ssize(in_a) * rows; ++row) {
    for (int64_t term = 0; term < terms; ++term) {
      const double factor = left[(in_a[row / rows] * rows + row % rows) * terms + term];
      const double* others = &right[(in_b[row / rows] * terms + term) * columns];
      for (int64_t column = 0; column < columns; ++column) {
        product[row * columns + column] += factor * others[column];
      }
    }
  }
  return product;
}

Values reduce(const Record& operation, const Shape& shape, const Read& read) {
  const auto kind = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                        .value<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
  require(kind == CUDNN_REDUCE_TENSOR_ADD || kind == CUDNN_REDUCE_TENSOR_MAX,
          "the double lacks this reduction");
  const Operand x(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
  const Values terms = read(x);
  const Shape places = places_in(shape, x.dimensions);
  Values results(pb::element_count(shape), kind == CUDNN_REDUCE_TENSOR_ADD ? 0 : -HUGE_VAL);
  for (size_t i = 0; i < terms.size(); ++i) {
    double& result = results[places[i]];
    result = kind == CUDNN_REDUCE_TENSOR_ADD ? result + terms[i] : std::max(result, terms[i]);
  }
  return results;
}

// Each element keeps its offset, so the strides say what becomes of it.
Values reshape(const Record& operation, const Operand& result, const Read& read) {
  const Operand x(operation.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
  const Values given = read(x);
  Values memory(std::max(x.span_bytes() / pb::size_of(x.type),
                         result.span_bytes() / pb::size_of(result.type)),
                NAN);
  auto next = given.begin();
  x.for_each_offset([&](int64_t offset) { memory[offset] = *next++; });
  Values values;
  result.for_each_offset([&](int64_t offset) { values.push_back(memory[offset]); });
  return values;
}

}  // namespace

bool is_convolution(const Record& operation) {
  return operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR ||
         operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ||
         operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
}

Record::Attribute result_role(const Record& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return CUDNN_ATTR_OPERATION_MATMUL_CDESC;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return CUDNN_ATTR_OPERATION_REDUCTION_YDESC;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return CUDNN_ATTR_OPERATION_RESHAPE_YDESC;
    default: throw std::invalid_argument("the double lacks this operation");
  }
}

Values compute(const Record& operation, const Read& read) {
  const Operand result(operation.part(result_role(operation)));
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return matmul(operation, result.dimensions, read);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return reduce(operation, result.dimensions, read);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape(operation, result, read);
    default: return pointwise(operation, result.dimensions, read);
  }
}

}  // namespace doubles
