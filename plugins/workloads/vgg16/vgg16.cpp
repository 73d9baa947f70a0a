// VGG16 as DeepLearningBenchmarks runs it: no dropout, and batch norm as an option.
#include <array>
#include <cmath>
#include <plugbench/network.hpp>

namespace {

struct Group {
  int64_t channels;
  int depth;
};
constexpr std::array<Group, 5> groups{{{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}}};

pb::Node conv(pb::Graph& g, pb::Node x, int64_t channels, const std::string& name) {
  const double fan_in = 9.0 * static_cast<double>(g.shape(x).at(1));
  const pb::Init init = pb::truncated_normal(std::sqrt(2 / fan_in));
  return g.conv(x, channels, {3, 3},
                pb::Spec(name).same_padding().weights(init).bias(pb::constant(0)));
}

pb::Node dense(pb::Graph& g, pb::Node x, int64_t outputs, const std::string& name) {
  const pb::Init init = pb::truncated_normal(std::sqrt(1 / static_cast<double>(outputs)));
  return g.dense(x, outputs, pb::Spec(name).weights(init).bias(pb::constant(0)));
}

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.input("input");
  int number = 0;
  for (const Group& group : groups) {
    const std::string prefix = std::to_string(++number);
    for (int i = 1; i <= group.depth; ++i) {
      const std::string suffix = prefix + "_" + std::to_string(i);
      x = conv(g, x, group.channels, "conv" + suffix);
      x = g.relu(options.boolean("batch_norm") ? g.batch_norm(x, "bn" + suffix) : x);
    }
    x = g.max_pool(x, {2, 2}, "pool" + prefix);
  }
  x = g.relu(dense(g, x, 4096, "fc6"));
  x = g.relu(dense(g, x, 4096, "fc7"));
  x = dense(g, x, options.integer("classes"), "fc8");
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

PB_PLUGIN("vgg16", "1.0",
          pb::network<describe>("vgg16", "13 convolutions and 3 dense layers")
              .option(pb::integer("classes", "outputs; by default the dataset's").at_least(1))
              .option(pb::boolean("batch_norm", "after each convolution").defaults_to("false"))
              .usual_input({3, 224, 224}, 1000)
              .defaults("{batch_size: 16, dataset: synthetic,"
                        " optimizer: {type: sgd, learning_rate: 0.001}}"))
