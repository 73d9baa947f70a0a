#include "plugins/backends/ops/rotary.hpp"

#include <cmath>
#include <format>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// The cosines and the sines, as [tokens, pairs].
Values usual_rotary_tables(Definition& definition, const Shape& table) {
  constexpr int64_t most_angles = int64_t{1} << 26;
  if (pb::element_count(table) > most_angles) {
    throw pb::Error(std::format("its input {} needs over {} angles",
                                pb::to_string(definition.shape(definition.input(0))), most_angles));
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
  return {constant(definition, table, cosines), constant(definition, table, sines)};
}

Values define_rotary(Definition& definition) {
  definition.expect_inputs(1, 3);
  const Value x = definition.input(0);
  const Shape shape = definition.shape(x);
  if (shape.size() < 2 || shape.back() % 2 != 0) {
    throw pb::Error("its input is " + pb::to_string(shape) +
                    ", but it needs [..., tokens, width] of an even width");
  }
  if (definition.input(1) && !definition.input(2)) {
    throw pb::Error("it has a table of cosines, but none of sines");
  }
  const int64_t batch = shape.size() > 2 ? shape[0] : 1;
  const int64_t tokens = shape[shape.size() - 2];
  const int64_t pairs = shape.back() / 2;
  const Values tables = definition.input(1) ? Values{definition.input(1), definition.input(2)}
                                            : usual_rotary_tables(definition, {tokens, pairs});
  const Shape table = definition.shape(tables[0]);
  if (definition.shape(tables[1]) != table ||
      (table != Shape{tokens, pairs} && table != Shape{1, tokens, pairs} &&
       table != Shape{batch, tokens, pairs})) {
    throw pb::Error(std::format(
        "its tables {} and {} do not fit its input {}: both are [tokens, width / 2] or both "
        "[batch, tokens, width / 2]",
        pb::to_string(table), pb::to_string(definition.shape(tables[1])), pb::to_string(shape)));
  }
  const Shape heads{batch, pb::element_count(shape) / (batch * tokens * 2 * pairs), tokens,
                    2 * pairs};
  const Value y = definition.add_one(
      "rotary",
      {reshape(definition, x, heads),
       reshape(definition, tables[0], {table.size() > 2 ? table[0] : 1, tokens, pairs}),
       reshape(definition, tables[1], {table.size() > 2 ? table[0] : 1, tokens, pairs})},
      Attributes()
          .set("interleaved", definition.boolean("interleaved", false))
          .set("inverse", false),
      {heads, definition.formats.compute});
  return {reshape(definition, y, shape)};
}

// Gives the two members of each pair an axis of their own, which is 1 long in a table.
class RotaryPairs {
 public:
  RotaryPairs(Builder& builder, const Node& node)
      : builder_(builder),
        shape_(node.results[0].shape),
        axis_(node.attributes.boolean("interleaved") ? 4 : 3) {}

  [[nodiscard]] Value member(Value x, int64_t which) const {
    return slice(builder_, reshape(builder_, x, paired(shape_[0], shape_[1], 2)), axis_, which, 1);
  }
  [[nodiscard]] Value table(Value angles) const {
    return reshape(builder_, angles, paired(builder_.shape(angles)[0], 1, 1));
  }
  [[nodiscard]] Value joined(Value first, Value second) const {
    return reshape(builder_, concat(builder_, {first, second}, axis_), shape_);
  }
  // a b + c d, or a b - c d.
  [[nodiscard]] Value products(Value a, Value b, bool adds, Value c, Value d) const {
    return apply(
        builder_, adds ? Function::add : Function::subtract,
        {apply(builder_, Function::multiply, {a, b}), apply(builder_, Function::multiply, {c, d})});
  }

 private:
  [[nodiscard]] Shape paired(int64_t batch, int64_t heads, int64_t members) const {
    Shape shape{batch, heads, shape_[2], shape_[3] / 2};
    shape.insert(shape.begin() + static_cast<int64_t>(axis_), members);
    return shape;
  }

  Builder& builder_;
  Shape shape_;
  size_t axis_;
};

Values expand_rotary(Builder& builder, const Node& node) {
  const RotaryPairs pairs(builder, node);
  const bool inverse = node.attributes.boolean("inverse");
  const Value a = pairs.member(node.inputs[0], 0);
  const Value b = pairs.member(node.inputs[0], 1);
  const Value cosines = pairs.table(node.inputs[1]);
  const Value sines = pairs.table(node.inputs[2]);
  const Value first = pairs.products(a, cosines, inverse, b, sines);
  return {pairs.joined(first, pairs.products(b, cosines, !inverse, a, sines))};
}

void rotary_backward(Backward& back) {
  const Value dy = back.gradient();
  if (back.wants(0)) {
    back.give(0, back.add_one("rotary", {dy, back.input(1), back.input(2)},
                              Attributes(back.node().attributes).set("inverse", true),
                              back.node().results[0]));
  }
  if (!back.wants(1) && !back.wants(2)) {
    return;
  }
  const RotaryPairs pairs(back, back.node());
  const Value a = pairs.member(back.input(0), 0);
  const Value b = pairs.member(back.input(0), 1);
  const Value da = pairs.member(dy, 0);
  const Value db = pairs.member(dy, 1);
  const Shape broadcast_from = back.shape(pairs.table(back.input(1)));
  const auto give = [&](size_t input, Value terms) {
    back.give(input, reshape(back, sum_to_shape(back, terms, broadcast_from),
                             back.shape(back.input(input))));
  };
  give(1, pairs.products(a, da, true, b, db));
  give(2, pairs.products(a, db, false, b, da));
}

// The result has its heads and its tokens in the order of the input.
void place_rotary(Placement& to) {
  const Tensor x = to.contiguous_rows(0);
  const Shape strides = x.strides();
  to.emit({x, to.dense(1, to.formats.exact), to.dense(2, to.formats.exact)},
          {strides[1] < strides[2] ? to.result(0, {0, 2, 1, 3}) : to.result(0)}, {0});
}

Op rotary_op() {
  return {.name = "rotary",
          .define = define_rotary,
          .expand = expand_rotary,
          .backward = rotary_backward,
          .place = place_rotary};
}

const Registration rotary_registration(rotary_op);

}  // namespace

Rotary Rotary::of(const Call& call) {
  return {call.attributes.boolean("interleaved"),
          call.attributes.boolean("inverse"),
          call.inputs[0],
          call.inputs[1],
          call.inputs[2],
          call.results[0]};
}

}  // namespace engine
