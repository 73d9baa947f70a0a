#include "plugins/backends/ops/argmax.hpp"

#include <cmath>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// It compares the values as they are stored, so rounding excuses no other answer.
Meaning argmax_meaning(const Operands& operands) {
  return [&x = operands.inputs[0]](size_t /*result*/, int64_t row) {
    const int64_t columns = x.shape[1];
    int64_t best = 0;
    double most = x[row * columns].value;
    for (int64_t column = 1; column < columns && !std::isnan(most); ++column) {
      if (const double value = x[row * columns + column].value; !(value <= most)) {
        best = column;
        most = value;
      }
    }
    return Estimate{static_cast<double>(best)};
  };
}

Values define_argmax(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  if (!is_real(definition.type(x))) {
    throw pb::Error("its input must be real; cast it first");
  }
  const size_t axis = definition.axis("axis", -1);
  Shape shape = definition.shape(x);
  std::vector<size_t> order = every_axis(shape.size());
  std::erase(order, axis);
  order.push_back(axis);
  const Value places = argmax(definition, transpose(definition, x, order));
  shape[axis] = 1;
  return {definition.boolean("keep_axes", false) ? reshape(definition, places, shape) : places};
}

Op argmax_op() {
  return {.name = "argmax", .define = define_argmax, .meaning = argmax_meaning};
}

const Registration argmax_registration(argmax_op);

}  // namespace

Argmax Argmax::of(const Call& call) {
  return {call.inputs[0], call.results[0]};
}

Value argmax(Builder& builder, Value x) {
  Shape shape = builder.shape(x);
  const int64_t columns = shape.back();
  shape.pop_back();
  const int64_t rows = pb::element_count(shape);
  const Value places =
      builder.add_one("argmax", {reshape(builder, x, {rows, columns})}, {}, {{rows}, pb::int64});
  return reshape(builder, places, shape);
}

}  // namespace engine
