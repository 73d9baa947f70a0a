// A small convolutional classifier. It only describes its network: each back end compiles that for
// its device, and derives the backward pass. plugbench/graph.hpp has the ops.
#include <plugbench/network.hpp>

namespace {

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.input("input");  // its shape comes from the dataset
  for (const int64_t channels : options.integers("channels")) {
    x = g.relu(g.conv(x, channels, {3, 3}, pb::Spec().same_padding()));
    x = g.max_pool(x, {2, 2});
  }
  x = g.dense(x, options.integer("classes"));
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

// The host checks experiment files against these options.
PB_PLUGIN("@NAME@", "0.1",
          pb::network<describe>("@NAME@", "convolutions and one dense layer")
              .option(pb::integers("channels", "of each stage").at_least(1).defaults_to("[16, 32]"))
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .usual_input({1, 28, 28}, 10)
              .defaults("{batch_size: 64, optimizer: adam}"))
