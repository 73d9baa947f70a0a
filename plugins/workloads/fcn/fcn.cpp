// The fully connected networks of dlbench, and one of any size.
#include <plugbench/network.hpp>

namespace {

void stack(pb::Graph& g, const pb::Shape& hidden, const std::string& activation, int64_t classes) {
  int layers = 0;
  const auto dense = [&](pb::Node x, int64_t width) {
    pb::Spec spec("fc" + std::to_string(++layers));
    return g.dense(x, width, spec.weights(pb::truncated_normal(0.1)).bias(pb::constant(0.1)));
  };
  pb::Node x = g.input("input");
  for (const int64_t width : hidden) {
    x = dense(x, width);
    x = activation == "none" ? x : g.op(activation, {x});
  }
  g.minimize(g.softmax_cross_entropy(dense(x, classes), g.input("target")));
}

void fcn5(pb::Graph& g, const pb::Options& options) {
  stack(g, {2048, 4096, 1024}, "sigmoid", options.integer("classes"));
}

void fcn8(pb::Graph& g, const pb::Options& options) {
  stack(g, pb::Shape(6, 2048), "sigmoid", options.integer("classes"));
}

void fcn(pb::Graph& g, const pb::Options& options) {
  stack(g, options.integers("hidden"), options.text("activation"), options.integer("classes"));
}

pb::Component like_dlbench(pb::Component model) {
  return model.option(pb::integer("classes", "outputs; by default the dataset's").at_least(1))
      .usual_input({784}, 10)
      .defaults(
          "{batch_size: 1024, dataset: synthetic,"
          " optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}}");
}

pb::Component any_size() {
  return like_dlbench(pb::network<fcn>("fcn", "a fully connected network of any size"))
      .option(pb::integers("hidden", "the width of each hidden layer")
                  .at_least(1)
                  .defaults_to("[2048, 4096, 1024]"))
      .option(pb::choice("activation", "after each hidden layer",
                         {"sigmoid", "tanh", "relu", "relu6", "leaky_relu", "elu", "selu", "none"})
                  .defaults_to("sigmoid"));
}

}  // namespace

PB_PLUGIN("fcn", "1.0",
          like_dlbench(pb::network<fcn5>("fcn5", "sigmoid layers of 2048, 4096 and 1024")),
          like_dlbench(pb::network<fcn8>("fcn8", "six sigmoid layers of 2048")), any_size())
