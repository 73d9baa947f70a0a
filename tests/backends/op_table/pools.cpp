// Pools, resizing and reductions.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Network pool(const std::string& op, const Shape& shape, const Shape& window, Spec spec) {
  spec.set("window", window);
  return around(shape, [=](Graph& g, Node x) { return g.op(op, {x}, spec); });
}

Body reductions(const std::string& op) {
  return [op](Graph& g, Node x) {
    const auto over = [&](Shape axes) { return Spec().set("axes", std::move(axes)); };
    x = g.sin(x);
    const Node whole = g.multiply(g.op(op, {x}), g.scalar(1.0 / 8));
    return joined(g, {g.op(op, {x}, over({-1})), g.op(op, {x}, over({1, 3})),
                      g.multiply(g.op(op, {x}, over({0, 2}).keep_axes()), g.slice(x, 2, 0, 1)),
                      g.multiply(g.slice(x, 3, 0, 1), whole)});
  };
}

}  // namespace

Table pools() {
  Table table{
      row("resize to the nearest", {3, 3, 5},
          [](Graph& g, Node x) { return joined(g, {g.upsample(x, {2}), g.resize(x, {7, 3})}); }),
      row("resize linearly", {2, 3, 5},
          [](Graph& g, Node x) {
            const Spec spec = Spec().mode("linear");
            return joined(g, {g.upsample(x, {2, 1}, spec), g.resize(x, {4, 3}, spec),
                              g.resize(x, {1, 8}, Spec(spec).set("align_corners", true))});
          }),
      row(
          "resample", {5, 3, 61},
          [](Graph& g, Node x) {
            const auto along = [&](Node input, int64_t axis, int64_t taps) {
              Spec spec =
                  Spec().axis(axis).set("taps", taps).set("indices", Shape{0, 2, 2, -1, 1, 0});
              spec.set("weights", std::vector{0.5, -1.25, 0.0, 2.0, 0.75, 0.25});
              return g.op("resample", {input}, spec);
            };
            const Node corner = g.slice(x, 3, 0, 4);
            return joined(g, {along(x, 2, 3), along(corner, 1, 2), along(corner, -1, 2),
                              along(g.transpose(corner, {0, 3, 1, 2}), 2, 1)});
          },
          2),
      row("reduce_sum", {3, 2, 5}, reductions("reduce_sum")),
      row("reduce_mean", {3, 2, 5}, reductions("reduce_mean")),
      row("reduce_max", {3, 2, 5}, reductions("reduce_max")),
      row("reduce_min", {3, 2, 5}, reductions("reduce_min")),
      row(
          "reductions of long rows and of views", {3, 131},
          [](Graph& g, Node x) {
            const Node turned = g.transpose(g.slice(x, 2, 1, 131, 3), {0, 2, 1});
            return joined(g, {g.reduce_mean(x, {2}), g.reduce_mean(x, {1}),
                              g.reduce_max(turned, {1}), g.reduce_mean(turned, {2})});
          },
          2),
  };
  for (const std::string op : {"max_pool", "average_pool"}) {
    table.insert(
        table.end(),
        {{op + " 1-D", pool(op, {3, 11}, {3}, {})},
         {op + " 2-D", pool(op, {16, 6, 8}, {2, 2}, {})},
         {op + " 2-D that drops an edge", pool(op, {5, 7, 9}, {2, 2}, {})},
         {op + " 2-D that overlaps", pool(op, {70, 5, 4}, {3, 3}, Spec().stride({2}).padding({1}))},
         {op + " 2-D that pads and rounds up",
          pool(op, {8, 6, 5}, {3, 2}, Spec().stride({2}).padding({1}).round_up())},
         {op + " 2-D with uneven padding",
          pool(op, {5, 6, 5}, {3, 2}, Spec().stride({2}).padding({2, 0}).padding_after({0, 1}))},
         {op + " 2-D that skips inputs", pool(op, {2, 8, 9}, {2, 1}, Spec().stride({3}))},
         {op + " 2-D over a large window", pool(op, {4, 17, 16}, {17, 16}, {})},
         {op + " 3-D that rounds up", pool(op, {8, 3, 7, 5}, {2, 2, 2}, Spec().round_up())}});
  }
  return table;
}

}  // namespace testing::rows
