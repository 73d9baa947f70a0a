#include "plugins/backends/ops/matmul.hpp"

#include <cmath>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Shape batch_of(const Shape& matrices) {
  return {matrices.begin(), matrices.end() - 2};
}

Shape with_matrix(Shape batch, const Shape& matrices) {
  batch.insert(batch.end(), matrices.end() - 2, matrices.end());
  return batch;
}

Shape as_rows(const Shape& shape) {
  return {pb::element_count(shape) / shape.back(), shape.back()};
}

// Its inputs are a, b, the bias and the addend. With `sums_batch` its depth is the batch.
Value add_product(Builder& builder, Value a, Value b, Value bias, PbType type,
                  bool sums_batch = false) {
  const Shape& left = builder.shape(a);
  const Shape& right = builder.shape(b);
  const auto refusal = [&] {
    return pb::Error(
        "its inputs " + pb::to_string(left) + " and " + pb::to_string(right) +
        " cannot be multiplied: it needs [..., rows, depth] and [..., depth, columns]");
  };
  if (left.size() < 2 || right.size() < 2 || left.back() != right[right.size() - 2]) {
    throw refusal();
  }
  Shape shape;
  try {
    shape = with_matrix(broadcast_shapes(batch_of(left), batch_of(right)), left);
  } catch (const pb::Error&) {
    throw refusal();
  }
  shape.back() = right.back();
  return builder.add_one("matmul", {a, b, bias, {}}, Attributes().set("sums_batch", sums_batch),
                         {shape, type});
}

Meaning matmul_meaning(const Operands& operands) {
  const Shape& shape = operands.results[0].shape;
  const auto strides_of = [&](const Operand& input) {
    return Tensor{input.shape, pb::float64}
        .broadcast_to(with_matrix(batch_of(shape), input.shape))
        .strides();
  };
  Shape rows = strides_of(operands.inputs[0]);
  Shape columns = strides_of(operands.inputs[1]);
  rows.back() = columns[columns.size() - 2] = 0;
  return [&operands, &shape, rows, columns, activation = activation_of(operands.attributes)](
             size_t /*result*/, int64_t index) {
    const Operand& a = operands.inputs[0];
    const Operand& b = operands.inputs[1];
    const int64_t row = offset_of(index, shape, rows);
    const int64_t column = offset_of(index, shape, columns);
    const int64_t width = shape.back();
    Sum total;
    total.add(operands.inputs[2][index % width]);
    total.add(operands.inputs[3][index]);
    for (int64_t k = 0, depth = a.shape.back(); k < depth; ++k) {
      total.add_product(a[row + k], b[column + k * width]);
    }
    return activated(activation, operands.precision.of(total));
  };
}

void matmul_backward(Backward& back) {
  const Value a = back.input(0);
  const Value b = back.input(1);
  const Value dy = back.gradient();
  const auto flipped = [&](Value x) {
    return swap_axes(back, x, back.rank(x) - 2, back.rank(x) - 1);
  };
  // A weight is fp32, and so is its gradient.
  const auto type_for = [&](Value x) {
    return back.type(x) == pb::float32 ? pb::float32 : back.formats.compute;
  };
  if (back.wants(2)) {
    back.give(2, bias_gradient(back, dy, back.rank(dy) - 1));
  }
  if (back.wants(0)) {
    back.pass = Pass::backward_data;
    const Value da = add_product(back, dy, flipped(b), {}, back.formats.compute);
    back.give(0, sum_to_shape(back, da, back.shape(a)));
  }
  if (back.wants(1) && back.rank(b) > 2) {
    back.pass = Pass::backward_data;
    back.give(
        1, sum_to_shape(back, add_product(back, flipped(a), dy, {}, type_for(b)), back.shape(b)));
  } else if (back.wants(1)) {
    back.pass = Pass::backward_weights;
    const Value x = reshape(back, a, as_rows(back.shape(a)));
    const Value rows = reshape(back, dy, as_rows(back.shape(dy)));
    // The gradient is computed in the order in which b is stored.
    back.give(1, back.graph.producer(b).is("transpose")
                     ? flipped(sum_of_outer_products(back, rows, x, type_for(b)))
                     : sum_of_outer_products(back, x, rows, type_for(b)));
  }
}

// With one matrix for b, the batch of a is just more rows.
void place_matmul(Placement& to) {
  const ValueType& result = to.node().results[0];
  const bool flattens = to.peek(1).shape.size() == 2;
  const auto factor = [&](size_t input) {
    const auto fitted = [&](const Tensor& given) {
      const std::optional<Tensor> view =
          flattens ? given.try_reshape(as_rows(given.shape))
                   : given.broadcast_to(with_matrix(batch_of(result.shape), given.shape));
      return view && matrix_layout(*view) ? *view : Tensor{};
    };
    return fitted(fitted(to.peek(input)) ? to.view(input, to.formats.compute)
                                         : to.dense(input, to.formats.compute));
  };
  const auto like_result = [&](const Tensor& tensor) {
    return tensor && flattens ? tensor.reshaped(as_rows(tensor.shape)) : tensor;
  };
  to.emit({factor(0), factor(1), to.dense(2, to.formats.compute),
           like_result(to.dense(3, result.type))},
          {like_result(to.result(0))}, {3});
}

BatchAxes matmul_batch_axes(const Call& call) {
  if (call.results[0].shape.size() > 2) {
    return {{0, 0, -1, 0, 0}, 1};
  }
  constexpr int64_t least_rows = 512;
  return {call.attributes.boolean("sums_batch") ? std::vector{1, 0, -1, -1, -1}
                                                : std::vector{0, -1, -1, 0, 0},
          least_rows};
}

// The default is PyTorch's: uniform within one over the root of the fan-in.
Value add_linear(Definition& definition, Value x) {
  const Value given = definition.input(1);
  const int64_t inputs = definition.shape(x).back();
  const bool transposed = definition.boolean("transposed", false);
  const int64_t outputs = given && definition.rank(given) == 2 && !definition.has("outputs")
                              ? definition.shape(given)[transposed ? 1 : 0]
                              : definition.positive("outputs");
  const pb::Init usual = pb::uniform(1 / std::sqrt(static_cast<double>(inputs)));
  const Shape shape = transposed ? Shape{inputs, outputs} : Shape{outputs, inputs};
  const Value w = definition.weight(1, {"weight", shape, definition.init("weight", usual)});
  const Value bias = definition.input(2) || definition.boolean("bias", !given)
                         ? definition.weight(2, {"bias", {outputs}, definition.init("bias", usual)})
                         : Value{};
  return matmul(definition, x, transposed ? w : swap_axes(definition, w, 0, 1), bias);
}

Values define_dense(Definition& definition) {
  definition.expect_inputs(1, 3);
  const Value x = definition.input(0);
  const Extent extent = Tensor{definition.shape(x)}.extent();
  return {add_linear(definition,
                     reshape(definition, x, {extent.batch, extent.channels * extent.positions}))};
}

Values define_linear(Definition& definition) {
  definition.expect_inputs(1, 3);
  const Value x = definition.input(0);
  if (definition.rank(x) < 2) {
    throw pb::Error("its input is " + pb::to_string(definition.shape(x)) +
                    ", but it needs a batch and a width");
  }
  return {add_linear(definition, x)};
}

std::vector<Op> matmul_ops() {
  return {
      {.name = "matmul",
       .define =
           [](Definition& definition) {
             definition.expect_inputs(2);
             return Values{matmul(definition, definition.input(0), definition.input(1))};
           },
       .meaning = matmul_meaning,
       .backward = matmul_backward,
       .macs =
           [](const Call& call) {
             return static_cast<double>(call.results[0].count()) *
                    static_cast<double>(call.inputs[0].shape.back());
           },
       .place = place_matmul,
       .batch_axes = matmul_batch_axes,
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             const int64_t depth = call.inputs[0].shape.back();
             ranges[1] = call.attributes.boolean("sums_batch") ? Range{} : weight_range({1, depth});
           }},
      {.name = "dense", .define = define_dense},
      {.name = "linear", .define = define_linear},
  };
}

const Registration matmul_registration(matmul_ops);

}  // namespace

Matmul Matmul::of(const Call& call) {
  return {call.inputs[0],
          call.inputs[1],
          call.inputs[2],
          call.results[0],
          activation_of(call.attributes),
          call.inputs[3],
          call.update};
}

Call Matmul::call() const {
  Call made{&op_named("matmul"),
            Attributes().set("sums_batch", false),
            {a, b, bias, addend},
            {y},
            update};
  set_activation(made.attributes, activation);
  return made;
}

std::optional<MatrixLayout> matrix_layout(const Tensor& matrices) {
  const Shape strides = matrices.strides();
  for (const bool transposed : {false, true}) {
    const size_t inner = strides.size() - (transposed ? 2 : 1);
    const size_t outer = strides.size() - (transposed ? 1 : 2);
    const int64_t length = matrices.shape[inner];
    const int64_t leading = matrices.shape[outer] == 1 ? length : strides[outer];
    if ((length == 1 || strides[inner] == 1) && leading >= length) {
      return MatrixLayout{transposed, leading};
    }
  }
  return std::nullopt;
}

Value matmul(Builder& builder, Value a, Value b, Value bias) {
  return add_product(builder, a, b, bias, builder.formats.compute);
}

Value sum_of_outer_products(Builder& builder, Value a, Value b, PbType type) {
  return add_product(builder, swap_axes(builder, a, 0, 1), b, {}, type, true);
}

}  // namespace engine
