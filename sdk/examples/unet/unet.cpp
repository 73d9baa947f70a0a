// A small U-Net, which gives each pixel a class.
#include <plugbench/network.hpp>

namespace {

pb::Node two_convs(pb::Graph& g, pb::Node x, int64_t channels, const std::string& name) {
  for (const char* number : {"1", "2"}) {
    x = g.conv(x, channels, {3}, pb::Spec(name + ".conv" + number).padding({1}).no_bias());
    x = g.relu(g.batch_norm(x, name + ".bn" + number));
  }
  return x;
}

void describe(pb::Graph& g, const pb::Options& options) {
  const int64_t levels = options.integer("levels");
  const int64_t width = options.integer("width");
  pb::Node x = g.input("input");
  std::vector<pb::Node> skips;
  for (int64_t level = 0; level < levels; ++level) {
    const std::string name = "down." + std::to_string(level);
    skips.push_back(two_convs(g, x, width << level, name));
    // Rounding up lets a picture have any size: the way up cuts off what is then too much.
    x = g.max_pool(skips.back(), {2}, pb::Spec(name + ".pool").round_up());
  }
  x = two_convs(g, x, width << levels, "bottom");
  for (int64_t level = levels - 1; level >= 0; --level) {
    const std::string number = std::to_string(level);
    const pb::Node skip = skips.back();
    skips.pop_back();
    x = g.conv_transpose(x, width << level, {2}, pb::Spec("upsample." + number).stride({2}));
    const pb::Shape shape = g.shape(skip);
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      x = g.slice(x, static_cast<int64_t>(axis), 0, shape[axis]);
    }
    x = two_convs(g, g.concat({skip, x}, "skip." + number), width << level, "up." + number);
  }
  const pb::Node logits = g.conv(x, options.integer("classes"), {1}, "head");
  g.minimize(g.softmax_cross_entropy(logits, g.input("target"), pb::Spec().axis(1)));
  g.output("logits", logits);
}

}  // namespace

PB_PLUGIN("unet", "1.0",
          pb::network<describe>("unet", "segmentation, with skip connections")
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .option(pb::integer("width", "channels at full size").at_least(1).defaults_to("16"))
              .option(pb::integer("levels", "halvings").at_least(1).at_most(8).defaults_to("3"))
              .usual_input({3, 128, 128}, 4)
              .defaults("{batch_size: 8, dataset: {type: synthetic, labelled_axes: 2}, "
                        "optimizer: {type: adam, learning_rate: 0.001}}"))
