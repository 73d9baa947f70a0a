// Every op, with no attribute that has a default unless that attribute is the point. Each result
// is an output under its own name, so that a changed op is named, and all of them reach the loss.
#pragma once

#include <plugbench/network.hpp>

#include "evaluator.hpp"
#include "layer.hpp"

namespace frozen {

inline void every_op(pb::Graph& g, const pb::Options& options) {
  std::vector<pb::Node> features;
  const auto keep = [&](const std::string& name, pb::Node node) {
    g.output(name, node);
    features.push_back(g.dense(node, 2));
    return node;
  };
  const pb::Node input = g.input("input");
  const pb::Shape window(g.shape(input).size() - 2, 2);
  const pb::Shape wide(window.size(), 3);
  const std::vector<int64_t> channels = options.integers("channels");

  const pb::Node x = keep("conv", g.conv(input, channels.at(0), window));
  keep("conv_same", g.conv(input, channels.at(1), window, pb::Spec().same_padding().no_bias()));
  keep("conv_strided", g.conv(input, 1, wide, pb::Spec("strided").stride({2}).padding({1})));
  for (const std::string pool : {"max_pool", "average_pool"}) {
    keep(pool, g.op(pool, {input}, pb::Spec().set("window", window)));
    keep(pool + "_round_up", g.op(pool, {input}, pb::Spec().set("window", window).round_up()));
    keep(pool + "_padded",
         g.op(pool, {x}, pb::Spec().set("window", wide).stride({2}).padding({1})));
  }
  // Values so small that the default epsilon counts, and so large that relu6 cuts them.
  const pb::Spec faint = pb::Spec().weights(pb::uniform(0.01)).no_bias();
  keep("batch_norm", g.batch_norm(g.conv(input, 2, window, faint)));
  const pb::Node loud =
      keep("dense", g.dense(x, 12, pb::Spec().weights(pb::normal(2)).bias(pb::constant(0.5))));
  for (const char* op : {"relu", "relu6", "leaky_relu", "elu", "selu", "sigmoid", "tanh"}) {
    keep(op, g.op(op, {loud}));
  }
  keep("dropout", g.op("dropout", {x}));
  keep("flatten", g.flatten(x));
  keep("add", g.add(x, g.tanh(x)));
  keep("concat", g.concat({x, g.sigmoid(x)}));
  keep("custom", pb::add_layer(g, Product(3), {g.flatten(x)}, "product"));

  const pb::Node joined = g.tanh(g.concat(features));
  const auto head = [&] { return g.dense(joined, options.integer("classes")); };
  const pb::Node logits = head();
  const pb::Node reals = g.input("reals");
  g.output("logits", logits);
  g.op("minimize", {g.softmax_cross_entropy(logits, g.input("target"))});
  g.minimize(g.sigmoid_cross_entropy(head(), reals), 0.5);
  g.minimize(g.l2_loss(head(), reals), 0.25);
  g.minimize(g.relative_l2_loss(head(), reals), 0.01);
  g.minimize(pb::add_layer(g, SquaredError(), {head(), reals}), 0.75);
}

// With no named output, and the default evaluator.
inline void classifier(pb::Graph& g, const pb::Options& options) {
  const pb::Node logits = g.dense(g.input("input"), options.integer("classes"));
  g.minimize(g.softmax_cross_entropy(logits, g.input("target")));
}

inline pb::Component network(const char* name, pb::Shape input) {
  return pb::network<every_op>(name, "every op")
      .option(pb::integers("channels", "of two convolutions").at_least(1).defaults_to("[2, 3]"))
      .option(pb::integer("classes", "by default the dataset's").at_least(1))
      .option(pb::choice("pace", "picks defaults", {"slow", "fast"}).defaults_to("slow"))
      .offers(pb::evaluator<Digests>())
      .usual_input(std::move(input), 3)
      .defaults(
          "{batch_size: 4, dataset: pictures, optimizer: normed,"
          " when: {pace: {fast: {optimizer.learning_rate: 0.1}}}}");
}

}  // namespace frozen
