// Mish: x times the tanh of its softplus.
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"

namespace engine {
namespace {

Values define_mish(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  return definition.add("mish", {x}, {}, {{definition.shape(x), definition.formats.compute}});
}

Values expand_mish(Builder& builder, const Node& node) {
  const Value x = node.inputs[0];
  const Value gate = apply(builder, Function::tanh, {apply(builder, Function::softplus, {x})});
  return {apply(builder, Function::multiply, {x, gate})};
}

Op mish_op() {
  return {.name = "mish", .define = define_mish, .expand = expand_mish};
}

const Registration mish_registration(mish_op);

}  // namespace
}  // namespace engine
