// Rotary positions turn pairs of the last axis by an angle that grows with the token.
#include <cmath>
#include <format>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// Its inputs are x, and the cosines and sines as [tokens, width / 2].
Values define_rotary(Definition& definition) {
  constexpr int64_t most_angles = int64_t{1} << 26;
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const Shape shape = definition.shape(x);
  if (shape.size() < 2 || shape.back() % 2 != 0) {
    throw pb::Error("its input is " + pb::to_string(shape) +
                    ", but it needs [..., tokens, width] of an even width");
  }
  const Shape table{shape[shape.size() - 2], shape.back() / 2};
  if (pb::element_count(table) > most_angles) {
    throw pb::Error(
        std::format("its input {} needs over {} angles", pb::to_string(shape), most_angles));
  }
  const double theta = definition.real("theta", 10000, 1, std::numeric_limits<float>::max());
  const auto first = static_cast<double>(definition.integer("first_position", 0));
  std::vector<double> cosines;
  std::vector<double> sines;
  for (int64_t token = 0; token < table[0]; ++token) {
    for (int64_t pair = 0; pair < table[1]; ++pair) {
      const double angle =
          (first + static_cast<double>(token)) *
          std::pow(theta, -static_cast<double>(pair) / static_cast<double>(table[1]));
      cosines.push_back(std::cos(angle));
      sines.push_back(std::sin(angle));
    }
  }
  return definition.add(
      "rotary", {x, constant(definition, table, cosines), constant(definition, table, sines)},
      Attributes().set("interleaved", definition.boolean("interleaved", false)),
      {{shape, definition.formats.compute}});
}

Values expand_rotary(Builder& builder, const Node& node) {
  using enum Function;
  const bool interleaved = node.attributes.boolean("interleaved");
  const Shape shape = builder.shape(node.inputs[0]);
  const int64_t pairs = shape.back() / 2;
  const int64_t tokens = shape[shape.size() - 2];
  // The two of a pair differ on this axis.
  const size_t axis = interleaved ? 3 : 2;
  const auto paired = [&](Value value, int64_t members) {
    const int64_t rows = pb::element_count(builder.shape(value)) / (tokens * pairs * members);
    return reshape(
        builder, value,
        interleaved ? Shape{rows, tokens, pairs, members} : Shape{rows, tokens, members, pairs});
  };
  const Value x = paired(node.inputs[0], 2);
  const auto turned = [&](int64_t member, Function sign) {
    const Value own = slice(builder, x, axis, member, 1);
    const Value other = slice(builder, x, axis, 1 - member, 1);
    return apply(builder, sign,
                 {apply(builder, multiply, {own, paired(node.inputs[1], 1)}),
                  apply(builder, multiply, {other, paired(node.inputs[2], 1)})});
  };
  return {reshape(builder, concat(builder, {turned(0, subtract), turned(1, add)}, axis), shape)};
}

Op rotary_op() {
  return {.name = "rotary", .define = define_rotary, .expand = expand_rotary};
}

const Registration rotary_registration(rotary_op);

}  // namespace
}  // namespace engine
