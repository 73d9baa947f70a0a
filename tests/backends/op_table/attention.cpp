// Attention and rotary positions. attention_kernels_test.cpp has the sizes that cross tiles.
#include <cmath>

#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

// Views of one projection of [batch, tokens, width], each as [batch, heads, tokens, width].
std::vector<Node> heads_of(Graph& g, Node x, int64_t heads, int64_t key_heads, int64_t width) {
  const Shape shape = g.shape(x);
  const int64_t all = heads + 2 * key_heads;
  x = g.linear(x, all * width, Spec().no_bias());
  x = g.transpose(g.reshape(x, {shape[0], shape[1], all, width}), {0, 2, 1, 3});
  return g.split_sizes(x, 1, {heads, key_heads, key_heads});
}

}  // namespace

Table attention() {
  return {
      row(
          "attention", {5, 6},
          [](Graph& g, Node x) { return g.op("attention", heads_of(g, x, 2, 2, 3)); }, 2),
      row(
          "attention that is causal, with grouped heads and rotary positions", {5, 6},
          [](Graph& g, Node x) {
            const std::vector<Node> parts = heads_of(g, x, 4, 2, 4);
            const Node queries = g.rotary(parts[0]);
            return g.attention(queries, g.rotary(parts[1]), parts[2], Spec().causal());
          },
          2),
      row(
          "attention of fewer queries than keys, to narrower values", {5, 6},
          [](Graph& g, Node x) {
            const std::vector<Node> parts = heads_of(g, x, 3, 1, 4);
            const Node queries = g.slice(parts[0], 2, 2, 5);
            return g.attention(queries, parts[1], g.slice(parts[2], 3, 0, 3),
                               Spec().causal().set("scale", 0.3));
          },
          2),
      row(
          "attention with a mask that leaves one query nothing", {3, 6},
          [](Graph& g, Node x) {
            std::vector<Node> parts = heads_of(g, x, 2, 1, 3);
            parts.push_back(g.integer_constant({3, 3}, {1, 0, 2, 0, 0, 0, 0, 1, 1}));
            return g.op("attention", parts);
          },
          2),
      row(
          "attention with a trained mask for each head and a padded key", {4, 6},
          [](Graph& g, Node x) {
            std::vector<Node> parts = heads_of(g, x, 4, 2, 2);
            const Node bias = trained(g, "bias", {4, 4, 4});
            parts.push_back(
                g.add(bias, g.constant({2, 1, 1, 4}, {0, 0, 0, 0, 0, 0, -HUGE_VAL, 0})));
            return g.op("attention", parts, Spec().causal());
          },
          2),
      row("rotary in halves and interleaved", {5, 6},
          [](Graph& g, Node x) {
            const Spec spec = Spec().set("theta", 50.0).set("first_position", 7);
            return joined(g, {g.rotary(x, spec), g.rotary(x, Spec(spec).set("interleaved", true))});
          }),
      row(
          "attention of more queries than keys, some of which see none", {19, 3},
          [](Graph& g, Node x) {
            const std::vector<Node> parts = heads_of(g, x, 1, 1, 5);
            return g.attention(parts[0], g.slice(parts[1], 2, 0, 17), g.slice(parts[2], 2, 2, 19),
                               Spec().causal());
          },
          1),
      row(
          "attention with a real mask that hides a whole query", {3, 6},
          [](Graph& g, Node x) {
            constexpr double hidden = -HUGE_VAL;
            std::vector<Node> parts = heads_of(g, x, 2, 2, 3);
            parts.push_back(g.constant({3, 3}, {hidden, 0.5, -1, hidden, hidden, hidden, 2, 0, 1}));
            return g.op("attention", parts);
          },
          2),
      row(
          "attention with dropout, grouped heads and a padded key", {5, 6},
          [](Graph& g, Node x) {
            std::vector<Node> parts = heads_of(g, x, 4, 2, 3);
            parts.push_back(g.integer_constant({2, 1, 1, 5}, {1, 1, 1, 1, 1, 0, 1, 1, 1, 1}));
            return g.op("attention", parts, Spec().causal().dropout(0.25));
          },
          2),
      row(
          "attention with dropout and a trained mask", {4, 6},
          [](Graph& g, Node x) {
            std::vector<Node> parts = heads_of(g, x, 2, 1, 2);
            parts.push_back(trained(g, "bias", {4, 4}));
            return g.op("attention", parts, Spec().dropout(0.25));
          },
          2),
      row(
          "rotary with tables for each row of the batch", {3, 6},
          [](Graph& g, Node x) {
            const std::vector<Node> parts = heads_of(g, x, 2, 1, 4);
            const Node angles = noise(g, {2, 3, 2}, -3, 3);
            return joined(g, {g.rotary(parts[0], g.cos(angles), g.sin(angles)),
                              g.rotary(parts[1], g.cos(angles), g.sin(angles),
                                       Spec().set("interleaved", true))});
          },
          2),
      row("rotary of a transposed input, with trained tables", {2, 6, 3},
          [](Graph& g, Node x) {
            x = g.transpose(x, {0, 1, 3, 2});
            const Node cosines = trained(g, "cosines", {3, 3});
            const Node sines = trained(g, "sines", {3, 3});
            return joined(g, {g.rotary(x, cosines, sines),
                              g.rotary(x, cosines, sines, Spec().set("interleaved", true))});
          }),
  };
}

}  // namespace testing::rows
