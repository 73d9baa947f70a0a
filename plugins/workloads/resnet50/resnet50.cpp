// ResNet-50 v1.5, which strides in the 3x3 convolutions. The weights have the names that
// torchvision and timm give them, and start as torchvision's do.
#include <array>
#include <cmath>
#include <plugbench/network.hpp>

namespace {

constexpr std::array<int, 4> blocks_of_stage{3, 4, 6, 3};
constexpr int64_t expansion = 4;

// With the mean and deviation of ImageNet's pixels, as published weights expect.
pb::Node normalize(pb::Graph& g, pb::Node pixels) {
  const pb::Shape shape = g.shape(pixels);
  if (shape.size() != 4 || shape[1] != 3) {
    throw pb::Error("'normalize' needs RGB pictures, but the input is " + pb::to_string(shape));
  }
  const pb::Node mean = g.constant({3, 1, 1}, {0.485, 0.456, 0.406});
  const pb::Node deviation = g.constant({3, 1, 1}, {0.229, 0.224, 0.225});
  return g.divide(g.subtract(pixels, mean, "center"), deviation, "normalize");
}

pb::Node conv_norm(pb::Graph& g, pb::Node x, int64_t channels, int64_t window, int64_t stride,
                   const std::string& conv_name, const std::string& norm_name) {
  const auto fan_out = static_cast<double>(channels * window * window);
  pb::Spec spec(conv_name);
  spec.stride({stride}).padding({window / 2}).no_bias().weights(pb::normal(std::sqrt(2 / fan_out)));
  return g.batch_norm(g.conv(x, channels, {window, window}, spec), norm_name);
}

pb::Node bottleneck(pb::Graph& g, pb::Node x, int64_t width, int64_t stride,
                    const std::string& name) {
  const int64_t channels = expansion * width;
  pb::Node y = g.relu(conv_norm(g, x, width, 1, 1, name + ".conv1", name + ".bn1"));
  y = g.relu(conv_norm(g, y, width, 3, stride, name + ".conv2", name + ".bn2"));
  y = conv_norm(g, y, channels, 1, 1, name + ".conv3", name + ".bn3");
  if (g.shape(x)[1] != channels) {
    x = conv_norm(g, x, channels, 1, stride, name + ".downsample.0", name + ".downsample.1");
  }
  return g.relu(g.add(y, x, name + ".add"));
}

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.input("input");
  if (options.boolean("normalize")) {
    x = normalize(g, x);
  }
  x = g.relu(conv_norm(g, x, 64, 7, 2, "conv1", "bn1"));
  x = g.max_pool(x, {3, 3}, pb::Spec("maxpool").stride({2}).padding({1}));
  int stage = 0;
  for (const int blocks : blocks_of_stage) {
    const std::string prefix = "layer" + std::to_string(++stage) + ".";
    for (int block = 0; block < blocks; ++block) {
      const int64_t stride = stage > 1 && block == 0 ? 2 : 1;
      x = bottleneck(g, x, int64_t{32} << stage, stride, prefix + std::to_string(block));
    }
  }
  x = g.dense(g.global_average_pool(x, "avgpool"), options.integer("classes"), "fc");
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

PB_PLUGIN("resnet50", "1.0",
          pb::network<describe>("resnet50", "the residual network of 50 layers")
              .option(pb::integer("classes", "outputs; by default the dataset's").at_least(1))
              .option(pb::boolean("normalize", "the input, by ImageNet's mean and deviation")
                          .defaults_to("false"))
              .usual_input({3, 224, 224}, 1000)
              .defaults("{batch_size: 16, dataset: synthetic,"
                        " optimizer: {type: sgd, learning_rate: 0.01, momentum: 0.9}}"))
