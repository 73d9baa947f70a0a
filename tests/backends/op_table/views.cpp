// Inputs, parameters and constants, and the ops that only move values.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {

Table views() {
  const Body join = [](Graph& g, Node x) { return g.concat({x, g.tanh(mix(g, x)), x}); };
  Table table{
      {"flatten", around({3, 2, 4, 5}, [](Graph& g, Node x) { return g.tanh(g.flatten(x)); })},
      {"flatten of many channels and pixels",
       around(
           {37, 9, 8}, [](Graph& g, Node x) { return g.flatten(x); }, 2)},
      {"concat of matrices", around({7}, join)},
      {"concat of pictures", around({3, 4, 5}, join)},
      {"concat of single channels", around({1, 6}, join)},
      row("concat on the first and last axes", {2, 3, 4},
          [](Graph& g, Node x) {
            const Node wide = g.concat({g.slice(x, 3, 1, 3), x}, Spec().axis(-1));
            const Node first = trained(g, "first", {1, 2, 3, 6});
            return g.slice(g.concat({first, wide}, Spec().axis(0)), 0, 0, -1);
          }),
      row("reshape and transpose", {4, 3, 6},
          [](Graph& g, Node x) {
            x = g.transpose(g.reshape(x, {-1, 2, 2, 3, 3, 2}), {0, 3, 2, 4, 1, 5});
            return g.transpose(g.tanh(g.reshape(x, {3, 6, -1})), {0, 2, 1});
          }),
      row("slices that overlap, step and count from the end", {5, 7},
          [](Graph& g, Node x) {
            return joined(g, {g.slice(x, 1, 1, 4), g.slice(x, -1, -6, -1, 2), g.slice(x, 1, 3, 99),
                              g.op("slice", {g.slice(x, 2, 2, 7)}, Spec().axis(2).set("step", 3))});
          }),
      row("split with a part that is left unused", {6, 5},
          [](Graph& g, Node x) {
            const std::vector<Node> thirds = g.split(x, 1, 3);
            const std::vector<Node> uneven = g.split_sizes(thirds[2], -1, {1, 4});
            return joined(g, {uneven[1], g.tanh(thirds[0]), uneven[0]});
          }),
      row("broadcast", {3, 1, 4},
          [](Graph& g, Node x) {
            return joined(g, {g.tanh(g.broadcast(x, {3, 3, 5, 4})),
                              g.broadcast(trained(g, "w", {2, 1}), {3, 2, 4})});
          }),
      row("pad in each mode", {2, 3, 4},
          [](Graph& g, Node x) {
            return joined(g, {g.pad(x, {1, 0, 2}, {0, 1, 1}, Spec().set("value", 0.5)),
                              g.pad(x, {2, 1}, {1, 3}, Spec().mode("reflect")),
                              g.pad(x, {5}, {2}, Spec().mode("replicate"))});
          }),
      row("parameters with given values, and arithmetic on constants", {4},
          [](Graph& g, Node x) {
            const Spec values = Spec("given").set("values", std::vector{0.5, -1.0, 2.0, 0.25});
            const Spec fixed = Spec("fixed").weights(pb::uniform(1)).set("trained", false);
            x = g.multiply(x, g.parameter({4}, values));
            x = g.add(x, g.parameter({4}, fixed));
            const Node angles = g.matmul(noise(g, {3, 2}), g.constant({2, 4}, {0.5}));
            return g.add(x, g.cos(angles));
          }),
      {"an input of integers that counts as reals",
       with_input({"input", pb::int32, {6}, 3}, [](Graph& g, Node x) { return mix(g, x); })},
      {"argmax among equal values, on either axis",
       with_input({"input", pb::int32, {5, 19}, 12},
                  [](Graph& g, Node x) {
                    const Node values = g.cast(x, "real");
                    const Node down = g.op("argmax", {values}, Spec().axis(1).keep_axes());
                    const Node across = g.multiply(g.op("argmax", {values}), g.scalar(0.25));
                    return mix(g, joined(g, {down, across}));
                  })},
      {"cumulative sums of integers and of booleans",
       with_input({"input", pb::uint8, {2, 37}, 3},
                  [](Graph& g, Node x) {
                    const Node ones = g.op("cumulative_sum", {g.equal(x, g.scalar(1))});
                    const Node sums = joined(g, {g.op("cumulative_sum", {x}), ones});
                    return mix(g, g.multiply(sums, g.scalar(0.0625)));
                  })},
      row("places and running counts of a fixed weight, with a note and a count of tokens", {2, 3},
          [](Graph& g, Node x) {
            const Spec given =
                Spec("fixed").set("values", std::vector{1.0, 3.0, 0.0, 2.0, 0.0, 2.0});
            const Node fixed = g.parameter({2, 3}, Spec(given).set("trained", false));
            g.note("its places are fixed");
            g.count_tokens(2);
            const Node places = g.op("argmax", {fixed}, Spec().keep_axes());
            const Node counts = g.op("cumulative_sum", {g.cast(fixed, "boolean")});
            return g.add(x, g.subtract(counts, places));
          }),
      {"views of an input with a scale",
       with_input({"input", pb::uint8, {3, 4}, 0, 1.0 / 255},
                  [](Graph& g, Node x) {
                    const Node turned = g.transpose(g.slice(x, 2, 1, 4), {0, 2, 1});
                    const Node picked = g.gather(x, g.integer_constant({1}, {2}), Spec().axis(1));
                    return joined(
                        g, {mix(g, turned), g.tanh(turned), g.reduce_mean(x, {1}), picked, x});
                  })},
  };
  for (const PbType type :
       {pb::uint8, pb::int32, pb::int64, pb::float16, pb::bfloat16, pb::float64}) {
    const double scale = type.code < PB_TYPE_FLOAT ? 1.0 / 255 : 1;
    table.push_back({"an input of " + pb::to_string(type),
                     with_input({"input", type, {3, 4, 5}, 0, scale},
                                [](Graph& g, Node x) { return mix(g, x); })});
  }
  return table;
}

}  // namespace testing::rows
