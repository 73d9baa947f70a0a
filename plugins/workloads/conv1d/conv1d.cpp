// The rotating-buffer benchmark: one wide convolution on a large batch, so that the time of the
// upload shows beside it.
#include <optional>
#include <plugbench/network.hpp>

#include "tag_check.hpp"

namespace {

constexpr double weight = 1e-5;

// A graph can tell whether the dataset has a field only by refusing it.
std::optional<pb::Node> tags_of(pb::Graph& g) {
  try {
    return g.input("tag");
  } catch (const pb::Error&) {
    return std::nullopt;
  }
}

void describe(pb::Graph& g, const pb::Options& options) {
  const int64_t taps = options.integer("taps");
  const pb::Node x = g.input("input");
  const pb::Node y =
      g.conv(x, options.integer("channels"), {taps},
             pb::Spec("conv").same_padding().no_bias().weights(pb::constant(weight)));
  g.output("output", y);
  if (const std::optional<pb::Node> tags = tags_of(g)) {
    const conv1d::Expectation expected{
        options.has("pipeline.mode") && options.text("pipeline.mode") == "resident",
        options.has("weights.load") ? 0 : weight * static_cast<double>(g.shape(x)[1]), taps};
    g.output("errors.wrong_batches", conv1d::count_wrong_batches(g, y, *tags, expected));
  }
}

}  // namespace

PB_PLUGIN("conv1d", "1.0",
          pb::network<describe>("conv1d",
                                "one 1-D convolution that checks which batch it was given")
              .option(pb::integer("taps", "the filter's length").at_least(1).defaults_to("64"))
              .option(pb::integer("channels", "outputs").at_least(1).defaults_to("100"))
              .usual_input({8, 4000}, 1)
              .defaults("{batch_size: 128, dataset: counter, phase: infer}"))
