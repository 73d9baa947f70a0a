// C3D as C3D_ActionRecognition runs it: ELU in place of ReLU, and pools that round up.
#include <array>
#include <plugbench/network.hpp>

namespace {

struct Group {
  int64_t channels;
  int depth;
  int64_t pooled_frames;
};
constexpr std::array<Group, 5> groups{
    {{64, 1, 1}, {128, 1, 2}, {256, 2, 2}, {512, 2, 2}, {512, 2, 2}}};

pb::Spec layer(const std::string& name) {
  return pb::Spec(name).weights(pb::truncated_normal(0.01)).bias(pb::constant(0));
}

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.input("input");
  int number = 0;
  for (const Group& group : groups) {
    const std::string prefix = std::to_string(++number);
    for (int i = 0; i < group.depth; ++i) {
      const std::string suffix = group.depth > 1 ? prefix + static_cast<char>('a' + i) : prefix;
      x = g.elu(g.conv(x, group.channels, {3, 3, 3}, layer("conv" + suffix).same_padding()));
    }
    x = g.max_pool(x, {group.pooled_frames, 2, 2}, pb::Spec("pool" + prefix).round_up());
  }
  const double dropped = options.real("dropout");
  for (const std::string suffix : {"6", "7"}) {
    x = g.elu(g.dense(x, 4096, layer("fc" + suffix)));
    x = dropped > 0 ? g.dropout(x, dropped, "drop" + suffix) : x;
  }
  x = g.dense(x, options.integer("classes"), layer("fc8"));
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace

PB_PLUGIN("c3d", "1.0",
          pb::network<describe>("c3d", "8 convolutions over a video clip and 3 dense layers")
              .option(pb::integer("classes", "outputs; by default the dataset's").at_least(1))
              .option(pb::real("dropout", "the share dropped after fc6 and fc7")
                          .at_least(0)
                          .below(1)
                          .defaults_to("0.5"))
              .usual_input({3, 16, 112, 112}, 101)
              .defaults("{batch_size: 10, dataset: synthetic,"
                        " optimizer: {type: adam, learning_rate: 1e-5, weight_decay: 1e-4}}"))
