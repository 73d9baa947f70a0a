// Functions of single elements.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

using Names = std::vector<std::string>;

Node positive(Graph& g, Node x) {
  return g.add(g.sigmoid(x), g.scalar(0.5));
}

Node each_of(Graph& g, const Names& ops, const std::vector<Node>& arguments) {
  std::vector<Node> results;
  for (const std::string& op : ops) {
    results.push_back(g.op(op, arguments));
  }
  return joined(g, results);
}

OpCase of_one_argument(const Names& ops, bool needs_positive = false) {
  std::string name;
  for (const std::string& op : ops) {
    name += (name.empty() ? "" : ", ") + op;
  }
  return row(name, {23}, [=](Graph& g, Node x) {
    return each_of(g, ops, {needs_positive ? positive(g, x) : x});
  });
}

// Those that a product, a convolution or batch norm can end in.
Table simple_activations() {
  Table table;
  for (const std::string op : {"relu", "relu6", "leaky_relu", "elu", "selu", "sigmoid", "tanh"}) {
    const Spec spec = op == "leaky_relu" ? Spec().set("slope", 0.2)
                      : op == "elu"      ? Spec().set("alpha", 0.7)
                                         : Spec();
    const Body curve = [=](Graph& g, Node x) { return g.op(op, {x}, spec); };
    table.insert(
        table.end(),
        {row(op + " after dense", {40}, curve, 8),
         {op + " after conv and before a pool",
          around({8, 5, 7}, [=](Graph& g, Node x) { return g.max_pool(curve(g, x), {2, 2}); })},
         {op + " after batch norm", after_batch_norm({3, 4, 5}, curve)},
         {op + " after add",
          around({5, 3}, [=](Graph& g, Node x) { return curve(g, g.add(x, mix(g, x))); })}});
  }
  return table;
}

}  // namespace

Table functions() {
  const Body drop = [](Graph& g, Node x) { return g.dropout(x, 0.3); };
  Table table{
      of_one_argument({"gelu", "gelu_tanh", "silu", "hard_swish", "hard_sigmoid", "softplus"}),
      of_one_argument({"negate", "abs", "erf", "sin", "cos", "floor"}),
      of_one_argument({"exp", "log", "sqrt", "rsqrt", "reciprocal"}, true),
      of_one_argument({"mish"}),
      row("trigonometric and hyperbolic functions", {23},
          [](Graph& g, Node x) {
            const Node small = g.multiply(g.sin(x), g.scalar(0.75));
            return joined(g, {each_of(g, {"tan", "asin", "acos", "sinh", "cosh", "atanh"}, {small}),
                              each_of(g, {"atan", "asinh", "round"}, {x}),
                              g.op("acosh", {g.add(small, g.scalar(2))})});
          }),
      row("remainders of reals", {11},
          [](Graph& g, Node x) {
            const Node divisor = g.add(trained(g, "divisor", {11}), g.scalar(3));
            return joined(g, {x, g.op("fmod", {x, divisor})});
          }),
      row("quotients and common bits of large integers", {5},
          [](Graph& g, Node x) {
            const Spec given = Spec("fixed").set("values", std::vector{7.0, -7.0, 1.0, -3.0, 2.0});
            const Node fixed =
                g.cast(g.parameter({5}, Spec(given).set("trained", false)), "integer");
            const Node large = g.multiply(fixed, g.integer_constant({1}, {1'000'000'007}));
            const Node part = g.op("quotient", {large, g.integer_constant({5}, {3, 3, -5, -2, 9})});
            return g.add(x, g.op("bitwise_and", {part, g.integer_constant({1}, {3})}));
          }),
      // It falls in places, so the pool may not go first.
      row("gelu before a pool", {4, 4, 4},
          [](Graph& g, Node x) { return g.max_pool(g.gelu(x), {2, 2}); }),
      row("clip on both sides and on one", {21},
          [](Graph& g, Node x) {
            return joined(g,
                          {g.clip(x, -0.5, 1.25), g.op("clip", {x}, Spec().set("minimum", 0.25))});
          }),
      {"two activations in a row", around({9}, [](Graph& g, Node x) { return g.elu(g.tanh(x)); })},
      {"a value used before and after its activation",
       around({4, 6, 6},
              [](Graph& g, Node x) {
                return g.add(g.max_pool(g.relu(x), {2, 2}), g.average_pool(x, {2, 2}));
              })},
      {"dropout of a matrix", around({33}, drop)},
      {"dropout of a picture", around({6, 5, 4}, drop)},
      row("dropout of a view", {3, 5},
          [drop](Graph& g, Node x) { return drop(g, g.transpose(x, {0, 2, 1})); }),

      {"add of a value to itself", around({4, 6}, [](Graph& g, Node x) { return g.add(x, x); })},
      row("arithmetic with a weight that broadcasts", {3, 2, 5},
          [](Graph& g, Node x) {
            return each_of(g, {"add", "subtract", "multiply", "maximum", "minimum"},
                           {x, trained(g, "w", {3, 1, 5})});
          }),
      row("arithmetic in which both sides broadcast", {4, 9},
          [](Graph& g, Node x) {
            x = positive(g, x);
            return each_of(g, {"subtract", "multiply", "divide", "power"},
                           {g.slice(x, 1, 0, 1), g.slice(x, 2, 8, 9)});
          }),
      row("arithmetic with scalars, and of a value with itself", {19},
          [](Graph& g, Node x) {
            x = g.tanh(x);
            return joined(g, {g.power(x, g.scalar(2)), g.power(x, g.scalar(3)),
                              g.power(g.scalar(2), x), g.multiply(x, trained(g, "gain", {1})),
                              g.maximum(x, x), g.minimum(x, x), g.multiply(x, x)});
          }),
      row("comparisons", {11},
          [](Graph& g, Node x) {
            const Node truths =
                each_of(g, {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"},
                        {g.floor(x), g.constant({11}, {-1, 0, 1, 0, -1, 0, 1, 0, -1, 0, -2})});
            return joined(g, {x, g.cast(truths, "real")});
          }),
      row("logic and where", {3, 7},
          [](Graph& g, Node x) {
            const Node large = g.greater(x, g.scalar(0));
            const Node fixed = g.cast(g.integer_constant({7}, {0, 1, 5, 0, -1, 0, 1}), "boolean");
            return joined(g, {g.where(g.logical_and(large, fixed), x, trained(g, "other", {3, 1})),
                              g.where(g.logical_or(large, fixed), g.scalar(0.5), x),
                              g.where(g.logical_not(large), g.sin(x), x),
                              g.where(g.is_nan(x), g.scalar(9), x)});
          }),
      row("cast to integers and truths", {13},
          [](Graph& g, Node x) {
            const Node whole = g.cast(x, "integer");
            const Node twice = g.abs(g.multiply(whole, g.integer_constant({1}, {2})));
            return joined(g, {g.add(x, whole), g.multiply(x, g.cast(whole, "boolean")),
                              g.divide(twice, g.integer_constant({1}, {4}))});
          }),
      not_differentiable(
          row("stop_gradient", {9},
              [](Graph& g, Node x) { return g.multiply(g.stop_gradient(x), g.tanh(x)); })),
      row("the gates of an LSTM", {4, 9},
          [](Graph& g, Node x) {
            const std::vector<Node> gates = g.split(x, 1, 4);
            const Node kept = g.multiply(g.sigmoid(gates[0]), trained(g, "cell", {9}));
            const Node cell = g.add(kept, g.multiply(g.sigmoid(gates[1]), g.tanh(gates[2])));
            return joined(g, {cell, g.multiply(g.sigmoid(gates[3]), g.tanh(cell))});
          }),
      row("a chain that is too long for one kernel", {10},
          [](Graph& g, Node x) {
            for (int i = 0; i < 9; ++i) {
              const Node shift = trained(g, "shift" + std::to_string(i), {10});
              x = g.add(x, g.multiply(g.sin(g.add(x, shift)), g.scalar(0.125)));
            }
            return x;
          }),
  };
  std::ranges::move(simple_activations(), std::back_inserter(table));
  return table;
}

}  // namespace testing::rows
