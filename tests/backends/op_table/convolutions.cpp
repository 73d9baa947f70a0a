// Convolutions, and the blocks that fusion folds into them.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Network conv(const Shape& shape, int64_t outputs, const Shape& window, const Spec& spec,
             int64_t batch = 3) {
  return around(shape, [=](Graph& g, Node x) { return g.conv(x, outputs, window, spec); }, batch);
}

Network transposed(const Shape& shape, int64_t outputs, const Shape& window, const Spec& spec) {
  return around(
      shape, [=](Graph& g, Node x) { return g.conv_transpose(x, outputs, window, spec); }, 2);
}

Node conv_and_norm(Graph& g, Node x, int64_t outputs, int64_t window, Spec spec = {}) {
  return g.batch_norm(g.conv(x, outputs, {window}, spec.padding({window / 2}).no_bias()),
                      Spec().weights(pb::uniform(2)).bias(pb::uniform(1)));
}

}  // namespace

Table convolutions() {
  return {
      {"conv 1-D with an even window", conv({3, 21}, 5, {4}, Spec().same_padding())},
      {"conv 1-D with a stride", conv({8, 20}, 16, {5}, Spec().stride({3}))},
      {"conv 2-D", conv({3, 9, 7}, 10, {3, 3}, Spec().same_padding())},
      {"conv 2-D in aligned sizes", conv({16, 6, 6}, 32, {3, 3}, Spec().same_padding(), 2)},
      {"conv 2-D of one channel", conv({1, 8, 9}, 1, {2, 3}, Spec().no_bias())},
      {"conv 2-D with uneven strides and padding",
       conv({5, 11, 10}, 7, {3, 2}, Spec().stride({2, 3}).padding({2, 0}))},
      {"conv 2-D with more padding than window", conv({2, 3, 4}, 3, {2, 2}, Spec().padding({3}))},
      {"conv 2-D over many pixels", conv({2, 23, 29}, 3, {3, 3}, Spec().same_padding())},
      {"conv 2-D down to one pixel", conv({4, 5, 5}, 6, {5, 5}, {})},
      {"conv 3-D", conv({3, 4, 5, 6}, 9, {3, 3, 3}, Spec().same_padding(), 2)},
      {"conv 3-D with a stride",
       conv({8, 5, 6, 4}, 8, {2, 3, 1}, Spec().stride({2, 1, 2}).padding({1, 0, 0}), 2)},

      {"conv 1x1", conv({19, 3, 5}, 37, {1}, {}, 2)},
      {"conv 1x1 with a stride", conv({16, 5, 4}, 24, {1}, Spec().stride({2}).no_bias(), 2)},
      {"conv depthwise", conv({19, 4, 9}, 19, {3, 3}, Spec().groups(19).padding({1}), 2)},
      {"conv depthwise with a stride",
       conv({35, 5, 6}, 35, {3, 3}, Spec().groups(35).padding({1}).stride({2}).no_bias(), 2)},
      {"conv depthwise 5x5, padded more at the end",
       conv({8, 6, 5}, 8, {5, 5}, Spec().groups(8).padding({1}).padding_after({2}).stride({2}), 2)},
      {"conv depthwise 7x7", conv({17, 3, 8}, 17, {7, 7}, Spec().groups(17).padding({3}), 1)},
      {"conv depthwise 1-D in long rows with a stride",
       conv({17, 16}, 17, {5}, Spec().groups(17).padding({1}).padding_after({2}).stride({2}), 1)},
      {"conv depthwise 1-D with a dilation",
       conv({9, 11}, 9, {4}, Spec().groups(9).dilation({2}).padding({6}).padding_after({0}))},
      {"conv depthwise with two filters for each channel",
       conv({3, 4, 5}, 6, {3, 2}, Spec().groups(3))},
      {"conv in groups", conv({6, 5, 4}, 10, {3, 3}, Spec().groups(2).same_padding(), 2)},
      {"conv with a dilation",
       conv({3, 8, 7}, 4, {3, 2}, Spec().dilation({2, 3}).stride({1, 2}).padding({2, 1}), 2)},
      {"conv 3-D in groups with a dilation",
       conv({4, 3, 4, 5}, 2, {2, 1, 2}, Spec().groups(2).dilation({1, 1, 3}), 2)},
      {"conv transposed", transposed({8, 3, 4}, 5, {2, 2}, Spec().stride({2}))},
      {"conv transposed with padding",
       transposed({3, 3, 4}, 4, {3, 4}, Spec().stride({2, 3}).padding({1}).output_padding({1, 2}))},
      {"conv transposed 1-D in groups with a dilation",
       transposed({4, 5}, 6, {3}, Spec().groups(2).dilation({2}).no_bias())},

      row("conv of a padded input", {3, 4, 5},
          [](Graph& g, Node x) {
            const Node narrow = g.pad(x, {0, 1}, {1, 1});
            return joined(
                g, {g.conv(narrow, 4, {3, 3}, Spec().stride({2}).padding({1, 0})),
                    g.conv(narrow, 2, {1, 2}), g.conv(g.pad(x, {1, 0, 1}, {0, 0, 0}), 2, {2}),
                    g.conv(g.pad(x, {1}, {0}, Spec().set("value", 0.5)), 2, {2})});
          }),
      row("conv twice with one filter", {4, 4, 5},
          [](Graph& g, Node x) {
            x = g.tanh(g.conv(x, 4, {3, 3}, Spec("twice").same_padding()));
            return g.conv(x, 4, {3, 3}, Spec("twice").same_padding().shared());
          }),
      row("conv of a view with a computed filter", {3, 5, 4},
          [](Graph& g, Node x) {
            const Node filter = g.transpose(g.tanh(trained(g, "w", {2, 2, 4, 3})), {3, 2, 0, 1});
            const Node view = g.slice(g.transpose(x, {0, 2, 1, 3}), 1, 1, 5);
            return g.op("conv", {view, filter, trained(g, "b", {3})},
                        Spec().set("outputs", 3).set("window", Shape{2, 2}));
          }),
      row(
          "conv with a sum and an activation", {9, 4, 3},
          [](Graph& g, Node x) {
            x = g.relu(g.add(g.conv(x, 9, {3, 3}, Spec().same_padding()), x));
            return g.hard_swish(g.add(x, g.conv(x, 9, {1})));
          },
          2),
      row(
          "residual block", {9, 4, 3},
          [](Graph& g, Node x) {
            x = g.relu(x);
            return g.relu(g.add(conv_and_norm(g, g.relu(conv_and_norm(g, x, 5, 1)), 9, 3), x));
          },
          2),
      row(
          "residual block with a projection", {4, 5, 6},
          [](Graph& g, Node x) {
            x = g.relu(x);
            const Node branch = conv_and_norm(g, x, 16, 3, Spec().stride({2}));
            return g.relu(g.add(branch, conv_and_norm(g, x, 16, 1, Spec().stride({2}))));
          },
          2),
      row(
          "inverted residual block", {4, 3, 4},
          [](Graph& g, Node x) {
            Node y = g.relu6(conv_and_norm(g, x, 18, 1));
            y = g.relu6(conv_and_norm(g, y, 18, 3, Spec().groups(18)));
            return g.add(x, conv_and_norm(g, y, 4, 1));
          },
          2),
  };
}

}  // namespace testing::rows
