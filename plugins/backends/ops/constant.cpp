// Values that a model brings with it.
#include <algorithm>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Values define_constant(Definition& definition) {
  definition.expect_inputs(0);
  const Shape shape = definition.integers("shape");
  const bool whole = definition.has("integers");
  std::vector<double> values;
  if (whole) {
    const Shape integers = definition.integers("integers");
    values.assign(integers.begin(), integers.end());
  } else {
    values = definition.reals("values");
  }
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 1; }) ||
      (values.size() != 1 && std::ssize(values) != pb::element_count(shape))) {
    throw pb::Error("it has " + std::to_string(values.size()) + " values for the shape " +
                    pb::to_string(shape));
  }
  const Shape given = values.size() == 1 ? Shape{} : shape;
  const Value value = constant(definition, given, std::move(values), whole ? pb::int64 : PbType{});
  return {broadcast(definition, value, shape)};
}

Meaning constant_meaning(const Operands& operands) {
  return [values = operands.attributes.reals("values")](size_t /*result*/, int64_t index) {
    return Estimate{values[index]};
  };
}

Op constant_op() {
  return {.name = "constant",
          .define = define_constant,
          .meaning = constant_meaning,
          .needs_kernel = false};
}

const Registration constant_registration(constant_op);

}  // namespace

Value constant(Builder& builder, Shape shape, std::vector<double> values, PbType type) {
  type = type.bits == 0 ? builder.formats.exact : type;
  if (type == pb::float32) {
    for (double& value : values) {
      value = static_cast<float>(value);
    }
  }
  return builder.add_one("constant", {}, Attributes().set("values", std::move(values)),
                         {std::move(shape), type});
}

Value scalar(Builder& builder, double value) {
  return constant(builder, {}, {value});
}

Value filled_like(Builder& builder, Value like, size_t axis, int64_t length, double value) {
  Shape shape = builder.shape(like);
  shape[axis] = length;
  const PbType type = builder.type(like);
  return broadcast(builder, constant(builder, {}, {value}, is_real(type) ? PbType{} : type), shape);
}

}  // namespace engine
