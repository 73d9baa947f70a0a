// Norms and softmax.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Spec scaled() {
  return Spec().weights(pb::uniform(2));
}

Spec scaled_and_shifted() {
  return scaled().bias(pb::uniform(1));
}

}  // namespace

Network after_batch_norm(const Shape& shape, const Body& after, int64_t batch) {
  // A bias before batch norm has a gradient of zero, against which no relative error exists.
  return with_input(
      {"input", pb::float32, shape},
      [after](Graph& g, Node x) {
        return after(g, g.batch_norm(mix(g, x, Spec().no_bias()), scaled_and_shifted()));
      },
      batch);
}

Table norms() {
  const Body same = [](Graph& /*g*/, Node x) { return x; };
  return {
      row("batch norm that is frozen", {5, 3, 2},
          [](Graph& g, Node x) {
            return g.op("batch_norm",
                        {x, trained(g, "scale", {5}), trained(g, "shift", {5}), noise(g, {5}),
                         noise(g, {5}, 0.5, 2)},
                        Spec().set("frozen", true));
          }),
      {"batch norm of a matrix", after_batch_norm({11}, same, 9)},
      {"batch norm 1-D", after_batch_norm({16, 9}, same)},
      {"batch norm 2-D over many pixels", after_batch_norm({8, 19, 23}, same)},
      {"batch norm 3-D", after_batch_norm({5, 2, 3, 4}, same)},
      {"batch norm with relu and a pool",
       after_batch_norm({24, 4, 6},
                        [](Graph& g, Node x) { return g.max_pool(g.relu(x), {2, 2}); })},
      row("batch norm of a view, with silu", {5, 4},
          [](Graph& g, Node x) {
            return g.silu(g.batch_norm(g.transpose(x, {0, 2, 1}), scaled_and_shifted()));
          }),

      row("layer_norm", {37},
          [](Graph& g, Node x) { return g.layer_norm(x, scaled_and_shifted()); }),
      row("layer_norm of two axes, with no bias and with no weights", {2, 3, 8},
          [](Graph& g, Node x) {
            return joined(g, {g.layer_norm(x, scaled().set("rank", 2).no_bias().epsilon(0.1)),
                              g.layer_norm(g.tanh(x), Spec().set("affine", false))});
          }),
      row(
          "layer_norm twice with given weights, over many rows", {35, 5},
          [](Graph& g, Node x) {
            const Node scale = trained(g, "scale", {5});
            const Node shift = trained(g, "shift", {5});
            x = g.sin(x);
            return g.op("layer_norm",
                        {g.add(x, g.op("layer_norm", {x, scale, shift})), scale, shift});
          },
          2),
      row("rms_norm", {4, 19},
          [](Graph& g, Node x) {
            return joined(g, {g.rms_norm(x, scaled()),
                              g.rms_norm(x, Spec().set("rank", 2).set("affine", false))});
          }),
      row("group_norm", {6, 3, 5},
          [](Graph& g, Node x) { return g.silu(g.group_norm(x, 2, scaled_and_shifted())); }),
      row("instance_norm", {3, 11},
          [](Graph& g, Node x) {
            x = g.sin(x);
            return joined(g, {g.instance_norm(x),
                              g.instance_norm(x, scaled_and_shifted().set("affine", true))});
          }),

      row("softmax on each axis", {3, 19},
          [](Graph& g, Node x) { return joined(g, {g.softmax(x), g.softmax(x, Spec().axis(1))}); }),
      row("softmax of large values", {70},
          [](Graph& g, Node x) { return g.softmax(g.add(x, g.scalar(96))); }),
      row("log_softmax on each axis", {3, 7},
          [](Graph& g, Node x) {
            return joined(g, {g.log_softmax(x), g.log_softmax(x, Spec().axis(-2))});
          }),
  };
}

}  // namespace testing::rows
