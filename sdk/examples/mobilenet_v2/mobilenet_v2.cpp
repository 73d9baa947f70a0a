// MobileNetV2, with torchvision's weight names and initial distributions.
#include <array>
#include <cmath>
#include <plugbench/network.hpp>

namespace {

struct Stage {
  int64_t expansion, channels, blocks, first_stride;
};
constexpr std::array stages{Stage{1, 16, 1, 1}, Stage{6, 24, 2, 2}, Stage{6, 32, 3, 2},
                            Stage{6, 64, 4, 2}, Stage{6, 96, 3, 1}, Stage{6, 160, 3, 2},
                            Stage{6, 320, 1, 1}};

// A square convolution with He's start, named PARENT.INDEX, and its batch norm at the next index.
pb::Node conv_norm(pb::Graph& g, pb::Node x, int64_t channels, int64_t window, int64_t stride,
                   int64_t groups, const std::string& parent, int index = 0) {
  const double sigma = std::sqrt(2.0 / static_cast<double>(channels * window * window));
  pb::Spec spec(parent + "." + std::to_string(index));
  spec.stride({stride}).padding({window / 2}).groups(groups).no_bias().weights(pb::normal(sigma));
  x = g.conv(x, channels, {window}, spec);
  return g.batch_norm(x, parent + "." + std::to_string(index + 1));
}

// Widens the channels, filters each one alone, and narrows them again.
pb::Node block(pb::Graph& g, pb::Node x, const Stage& stage, int64_t stride,
               const std::string& name) {
  const int64_t hidden = g.shape(x)[1] * stage.expansion;
  const std::string conv = name + ".conv";
  const bool widens = stage.expansion != 1;
  pb::Node y = widens ? g.relu6(conv_norm(g, x, hidden, 1, 1, 1, conv + ".0")) : x;
  y = g.relu6(conv_norm(g, y, hidden, 3, stride, hidden, conv + (widens ? ".1" : ".0")));
  y = conv_norm(g, y, stage.channels, 1, 1, 1, conv, widens ? 2 : 1);
  return stride == 1 && g.shape(x) == g.shape(y) ? g.add(y, x, name + ".add") : y;
}

void describe(pb::Graph& g, const pb::Options& options) {
  int features = 0;
  const auto next_name = [&features] { return "features." + std::to_string(features++); };
  pb::Node x = g.relu6(conv_norm(g, g.input("input"), 32, 3, 2, 1, next_name()));
  for (const Stage& stage : stages) {
    for (int64_t i = 0; i < stage.blocks; ++i) {
      x = block(g, x, stage, i == 0 ? stage.first_stride : 1, next_name());
    }
  }
  x = g.relu6(conv_norm(g, x, 1280, 1, 1, 1, next_name()));
  x = g.dropout(g.global_average_pool(x, "avgpool"), options.real("dropout"), "classifier.0");
  x = g.dense(x, options.integer("classes"),
              pb::Spec("classifier.1").weights(pb::normal(0.01)).bias(pb::constant(0)));
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

PB_PLUGIN("mobilenet_v2", "1.0",
          pb::network<describe>("mobilenet_v2", "depthwise convolutions in inverted residuals")
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .option(pb::real("dropout", "the share dropped").at_least(0).defaults_to("0.2"))
              .usual_input({3, 224, 224}, 1000)
              .defaults("{batch_size: 32, optimizer: {type: sgd, learning_rate: 0.01, "
                        "momentum: 0.9}}"))
