// Ops that order values, sum them up as they go, or write them where indices say.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Node scattered(Graph& g, Node x, Node indices, Node updates, const std::string& combine) {
  return g.op("scatter", {x, indices, updates}, Spec().set("combine", combine));
}

Node largest(Graph& g, Node x, int64_t count) {
  return g.op("top_k", {x}, Spec().set("count", count));
}

}  // namespace

Table indexing() {
  return {
      row("cumulative sums of reals, both ways", {2, 37},
          [](Graph& g, Node x) {
            const Node back = g.op("cumulative_sum", {x}, Spec().set("reverse", true));
            return g.multiply(joined(g, {g.op("cumulative_sum", {x}), back}), g.scalar(0.125));
          }),
      {"top_k among equal integers and reals, of one run and of three levels",
       with_input({"input", pb::int32, {2, 261}, 40},
                  [](Graph& g, Node x) {
                    const Node few = g.cast(g.slice(x, 2, 3, 10), "real");
                    const Node places = joined(g, {largest(g, x, 5), largest(g, few, 7)});
                    return mix(g, g.multiply(places, g.scalar(1.0 / 128)));
                  })},
      row("top_k of a fixed weight", {2, 3},
          [](Graph& g, Node x) {
            const std::vector values{1.0, 3.0, 0.0, 3.0, 2.0, 0.0, 2.0, -1.0};
            const Spec fixed = Spec("fixed").set("values", values).set("trained", false);
            return g.subtract(x, largest(g, g.parameter({2, 4}, fixed), 3));
          }),
      row("scatter of each kind, with rows that are written twice or never", {7},
          [](Graph& g, Node x) {
            const Node indices = g.integer_constant({2, 2}, {2, -1, 0, 2});
            const Node updates = trained(g, "updates", {2, 2, 7});
            std::vector<Node> results;
            for (const char* combine : {"none", "add", "multiply", "maximum", "minimum"}) {
              results.push_back(scattered(g, x, indices, updates, combine));
            }
            return joined(g, results);
          }),
      row("scatter of factors that are 0", {5},
          [](Graph& g, Node x) {
            const Node kept = g.constant({3, 5}, {0, 0, 1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 1, 1});
            const Node updates = g.multiply(trained(g, "updates", {3, 5}), kept);
            return scattered(g, x, g.integer_constant({3}, {1, 0, 1}), updates, "multiply");
          }),
      {"scatter of integers at places that the data gives",
       with_input({"input", pb::int32, {7}, 21},
                  [](Graph& g, Node x) {
                    const Node list = g.reshape(x, {-1});
                    const Node sums = scattered(g, list, list, list, "add");
                    return mix(g, g.multiply(g.reshape(sums, {3, 7}), g.scalar(0.03125)));
                  })},
  };
}

}  // namespace testing::rows
