// ResNet-18, with torchvision's weight names and initial distributions.
#include <cmath>
#include <plugbench/network.hpp>

namespace {

// A square convolution with He's start, and its batch norm.
pb::Node conv_norm(pb::Graph& g, pb::Node x, int64_t channels, int64_t window, int64_t stride,
                   const std::string& conv_name, const std::string& norm_name) {
  const double sigma = std::sqrt(2.0 / static_cast<double>(channels * window * window));
  pb::Spec spec(conv_name);
  spec.stride({stride}).padding({window / 2}).no_bias().weights(pb::normal(sigma));
  return g.batch_norm(g.conv(x, channels, {window}, spec), norm_name);
}

pb::Node block(pb::Graph& g, pb::Node x, int64_t channels, int64_t stride,
               const std::string& name) {
  pb::Node y = g.relu(conv_norm(g, x, channels, 3, stride, name + ".conv1", name + ".bn1"));
  y = conv_norm(g, y, channels, 3, 1, name + ".conv2", name + ".bn2");
  if (stride != 1) {
    x = conv_norm(g, x, channels, 1, stride, name + ".downsample.0", name + ".downsample.1");
  }
  return g.relu(g.add(y, x, name + ".add"));
}

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.relu(conv_norm(g, g.input("input"), 64, 7, 2, "conv1", "bn1"));
  x = g.max_pool(x, {3}, pb::Spec("maxpool").stride({2}).padding({1}));
  for (int stage = 1; stage <= 4; ++stage) {
    const std::string name = "layer" + std::to_string(stage);
    const int64_t channels = int64_t{32} << stage;
    x = block(g, x, channels, stage == 1 ? 1 : 2, name + ".0");
    x = block(g, x, channels, 1, name + ".1");
  }
  x = g.dense(g.global_average_pool(x, "avgpool"), options.integer("classes"), "fc");
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

PB_PLUGIN("resnet18", "1.0",
          pb::network<describe>("resnet18", "the residual network of 18 layers")
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .usual_input({3, 224, 224}, 1000)
              .defaults("{batch_size: 32, optimizer: {type: sgd, learning_rate: 0.01, "
                        "momentum: 0.9}}"))
