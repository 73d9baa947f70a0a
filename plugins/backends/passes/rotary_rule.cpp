// Rotary positions that are spelled out as x * cos + concat(-second half, first half) * sin.
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rules.hpp"

namespace engine {
namespace {

// The op has one angle for both members of a pair, so a table must be known to say the same twice.
bool repeats_its_half(Rebuilder& g, Value table, int levels = 8) {
  const auto last = static_cast<int64_t>(g.rank(table)) - 1;
  const int64_t width = g.shape(table).back();
  const Node& node = g[table];
  if (g.is(table, "concat") && node.attributes.integer("axis") == last && node.inputs.size() == 2 &&
      node.inputs[0] == node.inputs[1]) {
    return true;
  }
  const auto scaled = g.scaling(table);
  const bool keeps_rows = g.is(table, "reshape") || g.is(table, "broadcast") ||
                          g.is(table, "slice") ||
                          (g.is(table, "function") && node.inputs.size() == 1);
  const Value before = scaled ? scaled->first : (keeps_rows ? node.inputs[0] : Value{});
  if (before && levels > 0 && g.rank(before) > 0 && g.shape(before).back() == width) {
    return repeats_its_half(g, before, levels - 1);
  }
  const std::vector<double>* values = g.elements(table);
  for (int64_t i = 0; values != nullptr && i < std::ssize(*values); ++i) {
    if (i % width >= width / 2 && (*values)[i] != (*values)[i - width / 2]) {
      return false;
    }
  }
  return values != nullptr;
}

// As the op takes it, or none.
Value half_table(Rebuilder& g, Value table, const Shape& x) {
  table = g.unbroadcast(table);
  Shape shape = g.shape(table);
  shape.insert(shape.begin(), x.size() - shape.size(), 1);
  if (shape != Shape{shape[0], 1, x[2], x[3]} || !is_real(g.type(table)) ||
      !repeats_its_half(g, table)) {
    return {};
  }
  return slice(g, reshape(g, table, {shape[0], x[2], x[3]}), 2, 0, x[3] / 2);
}

}  // namespace

Value recognize_rotary(Rebuilder& g, Value root) {
  using enum Function;
  if (g.function(root) != add || g.rank(root) != 4) {
    return {};
  }
  const Shape& shape = g.shape(root);
  Value x, cosines, sines;
  const auto is_half = [&](Value half, int64_t first) {
    return g.is(half, "slice") && g.input(half, 0) == x && 2 * g.shape(half).back() == shape[3] &&
           g[half].attributes.integer("first") == first && g[half].attributes.integer("step") == 1;
  };
  const Pattern turned = [&](Value value) {
    Value second;
    if (!g.is(value, "concat") || g[value].inputs.size() != 2 || g.shape(value) != shape ||
        !g.of(negate, {bind(second)})(g.input(value, 0)) || !g.is(second, "slice")) {
      return false;
    }
    x = g.input(second, 0);
    return g.shape(x) == shape && is_half(second, shape[3] / 2) && is_half(g.input(value, 1), 0);
  };
  if (!g.of(add, {g.of(multiply, {turned, bind(sines)}), g.of(multiply, {same(x), bind(cosines)})})(
          root)) {
    return {};
  }
  const Values inputs{x, half_table(g, cosines, shape), half_table(g, sines, shape)};
  if (!inputs[1] || !inputs[2] || g.shape(inputs[1]) != g.shape(inputs[2])) {
    return {};
  }
  return g.add_one("rotary", inputs, Attributes().set("interleaved", false).set("inverse", false),
                   {shape, g.formats.compute});
}

}  // namespace engine
