// Dense layers, matrix products and embeddings.
#include <cmath>

#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Network dense(int64_t inputs, int64_t outputs, int64_t batch, const Spec& spec) {
  return around({inputs}, [=](Graph& g, Node x) { return g.dense(x, outputs, spec); }, batch);
}

}  // namespace

Table products() {
  const pb::Field tokens{"input", pb::int64, {6}, 7};
  return {
      {"dense", dense(19, 37, 5, {})},
      {"dense in aligned sizes", dense(32, 64, 16, {})},
      {"dense of one sample with no bias", dense(7, 3, 1, Spec().no_bias())},
      {"dense to one output", dense(9, 1, 4, {})},
      {"dense over a long batch", dense(6, 40, 531, {})},
      row("dense three times with one weight", {7},
          [](Graph& g, Node x) {
            x = g.tanh(g.dense(x, 7, "cell"));
            x = g.tanh(g.dense(x, 7, Spec("cell").shared()));
            return g.dense(x, 7, Spec("cell").shared());
          }),

      row("linear with gelu and a sum", {5, 11},
          [](Graph& g, Node x) { return g.add(x, g.linear(g.gelu(g.linear(x, 19)), 11)); }),
      row(
          "linear of rows that tiles do not divide, and wider than a panel", {7, 5},
          [](Graph& g, Node x) {
            return g.linear(g.gelu(g.linear(x, 69)), 17, Spec().transposed());
          },
          1),
      row("linear with transposed weights", {5, 11},
          [](Graph& g, Node x) { return g.linear(x, 7, Spec().transposed()); }),
      row("linear with a gate", {2, 3, 8},
          [](Graph& g, Node x) {
            const Node gate = g.silu(g.linear(x, 16, Spec().no_bias()));
            return g.multiply(gate, g.linear(x, 16));
          }),
      row("linear of a slice with given weights", {4, 9},
          [](Graph& g, Node x) {
            const Node weight = g.transpose(trained(g, "w", {5, 6}), {1, 0});
            return g.op("linear", {g.slice(x, 2, 3, 8), weight, trained(g, "b", {6})});
          }),
      row("matmul of a value and its transpose", {5, 7},
          [](Graph& g, Node x) {
            x = g.tanh(x);
            const Node turned = g.transpose(x, {0, 2, 1});
            return joined(g, {g.matmul(x, turned), g.matmul(turned, x)});
          }),
      row("matmul with batch axes that broadcast", {2, 3, 5},
          [](Graph& g, Node x) {
            const Node right = g.matmul(g.tanh(x), trained(g, "right", {2, 5, 4}));
            const Node left = g.matmul(trained(g, "left", {2, 3}), right);
            return g.matmul(left, g.transpose(g.slice(g.tanh(right), 1, 0, 1), {0, 1, 3, 2}));
          }),
      row("matmul of views with steps, and of single rows and columns", {6, 7},
          [](Graph& g, Node x) {
            x = g.tanh(x);
            const Node row = g.slice(x, 1, 2, 3);
            const Node column = g.slice(x, 2, 4, 5);
            const Node repeated = g.broadcast(row, {g.shape(x)[0], 4, 7});
            return joined(g, {g.matmul(column, row), g.matmul(g.slice(row, 2, 1, 7), column),
                              g.matmul(g.slice(x, 2, 0, 7, 2), repeated)});
          }),

      {"embedding", with_input(tokens, [](Graph& g, Node x) { return g.embedding(x, 7, 19); })},
      {"embedding of int32 that is tied to the last layer",
       with_input({"input", pb::int32, {4}, 9},
                  [](Graph& g, Node x) {
                    const Node hidden = g.tanh(g.embedding(x, 9, 5, "embed"));
                    return g.linear(hidden, g.weight("embed.weight"));
                  })},
      {"embedding of computed indices and of a view",
       with_input(tokens,
                  [](Graph& g, Node x) {
                    const Node moved = g.add(x, g.integer_constant({6}, {0, 7, 0, 7, 0, 7}));
                    return joined(
                        g, {g.embedding(moved, 14, 3, "table"),
                            g.embedding(g.slice(x, 1, 1, 6, 2), 14, 3, Spec("table").shared())});
                  })},
      row("gather with repeated and negative indices", {5, 4},
          [](Graph& g, Node x) {
            return joined(g,
                          {g.gather(x, g.integer_constant({2, 2}, {4, -1, 0, 2}), Spec().axis(1)),
                           g.gather(x, g.integer_constant({3}, {-4, 3, 3}), Spec().axis(-1)),
                           g.gather(x, g.integer_constant({3}, {2, 0, 2}))});
          }),
  };
}

}  // namespace testing::rows
