// Layer norm and RMS norm that are spelled out, over any axes.
#include <algorithm>

#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rules.hpp"

namespace engine {
namespace {

Pattern mean_of(Rebuilder& g, Value& mean, Pattern terms) {
  return [&g, &mean, terms = std::move(terms)](Value value) {
    mean = g.unbroadcast(value);
    if (!g.is(mean, "reduce") || g[mean].attributes.boolean("maximum")) {
      return false;
    }
    const int64_t count = g.count(g.input(mean, 0)) / g.count(mean);
    return g[mean].attributes.real("scale") == 1 / static_cast<double>(count) &&
           terms(g.input(mean, 0));
  };
}

// The x of x - mean(x), for a mean of this shape.
Value uncentered(Rebuilder& g, Value difference, const Shape& statistic) {
  Value x;
  Value mean;
  const bool found = g.of(Function::subtract, {bind(x), mean_of(g, mean, same(x))})(difference);
  return found && g.shape(mean) == statistic ? x : Value{};
}

// The axes on which the statistic is 1 long become the rows.
Value normalize_axes(Rebuilder& g, Value x, const Shape& statistic, bool centered, double epsilon) {
  std::vector<size_t> order = every_axis(g.rank(x));
  std::ranges::stable_partition(order,
                                [&](size_t axis) { return statistic[axis] == g.shape(x)[axis]; });
  std::vector<size_t> back = every_axis(order.size());
  std::ranges::sort(back, {}, [&](size_t place) { return order[place]; });
  const Value moved = transpose(g, x, order);
  const int64_t rows = pb::element_count(statistic);
  const Shape matrix{rows, g.count(x) / rows};
  const ValueType kept = g.training ? ValueType{{rows, 1}, g.formats.exact} : ValueType{};
  const Value y = g.add("normalize", {reshape(g, moved, matrix), {}, {}},
                        Attributes().set("centered", centered).set("epsilon", epsilon),
                        {{matrix, g.formats.compute}, centered ? kept : ValueType{}, kept})[0];
  return transpose(g, reshape(g, y, g.shape(moved)), back);
}

}  // namespace

Value recognize_norm(Rebuilder& g, Value root) {
  using enum Function;
  if (g.function(root) != divide && g.function(root) != multiply) {
    return {};
  }
  Value numerator, variance, first, second, epsilon;
  const Pattern spread =
      g.of(add, {mean_of(g, variance, g.of(multiply, {bind(first), bind(second)})), bind(epsilon)});
  const bool divides = g.of(divide, {bind(numerator), g.of(sqrt, {spread})})(root) ||
                       g.of(multiply, {bind(numerator), g.of(rsqrt, {spread})})(root);
  const double small = divides ? g.number(epsilon).value_or(-1) : -1;
  const bool is_epsilon = small >= 0 && small <= 1;
  if (!is_epsilon || !is_real(g.type(numerator)) || g.count(variance) == g.count(numerator)) {
    return {};
  }
  // An export may subtract the mean anew for each use.
  const Shape& statistic = g.shape(variance);
  const Value x = uncentered(g, numerator, statistic);
  if (x && uncentered(g, first, statistic) == x && uncentered(g, second, statistic) == x) {
    return normalize_axes(g, x, statistic, true, small);
  }
  return first == numerator && second == numerator
             ? normalize_axes(g, numerator, statistic, false, small)
             : Value{};
}

Value fold_into_norm(Rebuilder& g, Value root) {
  const bool scales = g.function(root) == Function::multiply;
  for (size_t side = 0; side < 2 && (scales || g.function(root) == Function::add); ++side) {
    const Views views = g.views_of(g.input(root, side));
    if (!g.is(views.base, "normalize") || !g.is_read_once(views)) {
      continue;
    }
    Node norm = g[views.base];
    if (norm.inputs[2] || (scales ? !!norm.inputs[1] : !norm.attributes.boolean("centered"))) {
      continue;
    }
    g.layer = norm.layer;
    if (const Value weight = g.along(views, 1, g.input(root, 1 - side))) {
      norm.inputs[scales ? 1 : 2] = weight;
      return g.replay(views, g.append(std::move(norm)));
    }
  }
  return {};
}

}  // namespace engine
