// Losses.
#include "tests/backends/op_table/rows.hpp"

namespace testing::rows {
namespace {

Network regression(const std::string& loss, const Shape& shape, int64_t batch = 3) {
  return {
      {{"input", pb::float32, shape}, {"target", pb::float32, shape}},
      [loss](Graph& g) { g.minimize(g.op(loss, {mix(g, g.input("input")), g.input("target")})); },
      batch};
}

// Five classes, and a label for each position.
Network labelled(const Shape& shape, const pb::Field& labels, const Spec& spec) {
  return {{{"input", pb::float32, shape}, labels}, [spec](Graph& g) {
            const Node logits = mix(g, g.input("input"), Spec().no_bias());
            g.minimize(g.softmax_cross_entropy(logits, g.input("target"), spec));
          }};
}

// A loss on `x`, beside that of the row's classifier.
OpCase second_loss(const std::string& name, const Shape& shape, const Body& loss) {
  return row(name, shape, [loss](Graph& g, Node x) {
    g.minimize(loss(g, x), 0.5);
    return x;
  });
}

}  // namespace

Table losses() {
  return {
      {"softmax cross-entropy of many classes",
       {{{"input", pb::float32, {6}}, pb::labels("target", 1000)},
        [](Graph& g) { g.minimize(classify(g, g.input("input"), 1000)); },
        11}},
      {"softmax cross-entropy of each token, with an ignored label",
       labelled({7, 5}, {"target", pb::int64, {7}, 5}, Spec().ignored_label(2))},
      {"softmax cross-entropy of each pixel",
       labelled({5, 3, 4}, {"target", pb::uint8, {3, 4}, 5}, Spec().axis(1))},
      second_loss("softmax cross-entropy with an ignored label that is no class", {2, 4},
                  [](Graph& g, Node x) {
                    const Node labels = g.integer_constant({3, 2}, {3, -100, 0, 1, -100, -100});
                    return g.softmax_cross_entropy(x, labels, Spec().ignored_label(-100));
                  }),
      {"sigmoid cross-entropy", regression("sigmoid_cross_entropy", {13})},
      second_loss("binary cross-entropy", {13},
                  [](Graph& g, Node x) {
                    return g.binary_cross_entropy(g.sigmoid(g.sin(x)), noise(g, {3, 13}, 0, 1));
                  }),
      second_loss("the mean of a value as a loss", {2, 5},
                  [](Graph& g, Node x) { return g.mean_loss(g.abs(x)); }),
      {"l2 loss of pictures", regression("l2_loss", {3, 5, 4})},
      {"l2 loss over a long batch", regression("l2_loss", {3}, 6001)},
      {"relative l2 loss", regression("relative_l2_loss", {3}, 50), false},
      {"two weighted losses",
       {{{"input", pb::float32, {6}}, pb::labels("target", 5)},
        [](Graph& g) {
          const Node x = mix(g, g.input("input"));
          g.minimize(classify(g, x), 2);
          g.minimize(g.l2_loss(x, g.input("input")), 0.25);
        }}},
  };
}

}  // namespace testing::rows
