#include <doctest/doctest.h>

#include <plugbench/layer.hpp>

#include "tests/backends/session.hpp"

namespace testing {
namespace {

// Only its names matter, so its kernel is never run.
template <uint64_t Flags>
struct Named {
  static constexpr uint64_t flags = Flags;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"named", {request.inputs[0].shape[0], 4}, {{"fc.weight", {4, 2}, pb::constant(1)}}};
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& /*call*/) {}
  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.dense(inputs[0], 4, pb::Spec("fc").no_bias());
  }
};

template <uint64_t Flags>
pb::ModelInfo info_of(uint32_t model_flags) {
  Backend reference("reference");
  const Network network{{{"input", pb::float32, {2}}}, [](pb::Graph& g) {
                          g.output("y",
                                   pb::add_layer(g, Named<Flags>(), {g.input("input")}, "all"));
                        }};
  return Session(reference, network, {.flags = model_flags, .phase = PB_PHASE_INFER}).info();
}

TEST_CASE("flat names leave a layer's name out of its weights and in its kernels") {
  for (const uint32_t fusion : {0U, PB_MODEL_FUSION}) {
    CHECK(info_of<0>(fusion).weights.at(0).name == "all.fc.weight");
    CHECK(info_of<PB_LAYER_FLAT_NAMES>(fusion).weights.at(0).name == "fc.weight");
  }
  const std::vector<pb::KernelInfo> kernels = info_of<PB_LAYER_FLAT_NAMES>(PB_MODEL_FUSION).kernels;
  CHECK(std::ranges::count(kernels, "all", &pb::KernelInfo::layer) > 0);
}

TEST_CASE("a layer's flag from a later release is refused") {
  CHECK_THROWS_WITH(info_of<uint64_t{1} << 40U>(PB_MODEL_FUSION),
                    doctest::Contains("layer 'all' has the flags 0x10000000000"));
}

}  // namespace
}  // namespace testing
