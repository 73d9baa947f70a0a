// The convolutions and pools that only inference runs, against the reference: across the edges of
// their tiles, strips, passes and blocks, and on every instruction set.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/backends/instruction_sets.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;
using pb::Graph;
using pb::Node;
using pb::Shape;
using pb::Spec;

namespace {

struct InferenceLayer {
  std::string kernel;  // what its name starts with
  Shape input;
  int64_t outputs;
  Shape window;
  Spec spec;
  std::string activation;
  bool has_addend = false;
  int64_t batch = 1;
};

Network inference_of(const InferenceLayer& layer) {
  const auto describe = [layer](Graph& g) {
    const Node x = g.input("input");
    const auto conv = [&] { return g.conv(x, layer.outputs, layer.window, layer.spec); };
    Node y = conv();
    y = layer.has_addend ? g.add(y, conv()) : y;
    y = layer.activation.empty() ? y : g.op(layer.activation, {y});
    g.output("y", y);
    g.minimize(g.mean_loss(y));
  };
  return {{{"input", pb::float32, layer.input}}, describe, layer.batch};
}

std::vector<InferenceLayer> inference_layers() {
  const std::string indirect = "indirect";
  const std::string few_tiles = "Winograd F(4x4,3x3), filters transformed";
  const Spec same = Spec().same_padding();
  const Spec halving = Spec().stride({2}).padding({1});
  std::vector<InferenceLayer> layers{
      {indirect, {5, 11, 19}, 83, {1}, {}, "relu6", true, 2},
      {indirect, {3, 23, 21}, 24, {7}, Spec().stride({2}).padding({3}), "relu"},
      {indirect, {3, 9, 13}, 35, {4}, Spec().stride({4}).no_bias()},
      {indirect, {2, 2, 2}, 9, {2, 5}, Spec().padding({3, 6})},
      {indirect, {17, 5, 4}, 16, {3, 2}, Spec().dilation({2, 3}).padding({2, 3}), "tanh"},
      {indirect, {4, 3, 4, 5}, 9, {3}, halving, "", true, 2},
      {indirect, {15, 4, 5}, 45, {3}, Spec(same).groups(5), "silu", true},
      // Too deep for one pass, in one run and in several, and too wide for one block.
      {indirect, {8219, 1, 7}, 49, {1}, {}, "relu", true},
      {indirect, {523, 4, 3}, 49, {3}, halving, "sigmoid"},
      {indirect, {263, 1, 13}, 389, {1}, {}, "hard_swish"},
      {indirect, {526, 1, 2}, 390, {1}, Spec().groups(2), "gelu"},
      {few_tiles, {67, 5, 6}, 35, {3}, same, "relu", true},
      {few_tiles, {3, 9, 3}, 17, {3}, Spec().padding({0, 2}).no_bias(), "elu", false, 3},
      {few_tiles, {1, 1, 1}, 1, {3}, same}};
  for (const int64_t window : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      const Spec spec = Spec().groups(19).stride({stride}).padding({window / 2});
      layers.push_back(
          {"depthwise", {19, 3, 17}, 19, {window}, spec, stride == 1 ? "relu6" : "silu"});
    }
  }
  return layers;
}

void check_inference_layers(int32_t threads) {
  Backend cpu("cpu", threads);
  for (const InferenceLayer& layer : inference_layers()) {
    INFO(pb::to_string(layer.input), " on ", threads, " threads");
    const Network network = inference_of(layer);
    const auto setup_of = [](int candidate) {
      return Setup{.phase = PB_PHASE_INFER,
                   .choices = pb::Options().set("*", std::to_string(candidate))};
    };
    const auto is_wanted = [&](const pb::KernelInfo& kernel) {
      return kernel.implementation.starts_with(layer.kernel);
    };
    constexpr int most_candidates = 8;
    int candidate = 0;
    while (std::ranges::none_of(Session(cpu, network, setup_of(candidate)).info().kernels,
                                is_wanted)) {
      REQUIRE(++candidate < most_candidates);
    }
    CHECK(compare_step(cpu, network, setup_of(candidate)) == "");
  }
}

}  // namespace

TEST_CASE("inference's convolutions agree with the reference at awkward sizes") {
  for_each_instruction_set([](const std::string& /*name*/) { check_inference_layers(2); });
  check_inference_layers(5);
}

TEST_CASE("the op table's convolutions agree with the reference in inference") {
  for_each_instruction_set([](const std::string& /*name*/) {
    Backend cpu("cpu");
    for (const OpCase& each : op_table()) {
      if (each.name.starts_with("conv")) {
        INFO(each.name);
        CHECK(compare_step(cpu, each.network, {.phase = PB_PHASE_INFER}) == "");
      }
    }
  });
}

TEST_CASE("weights that a convolution holds packed are read back bit for bit") {
  Backend cpu("cpu");
  for (const InferenceLayer& layer : inference_layers()) {
    Session session(cpu, inference_of(layer), {.phase = PB_PHASE_INFER});
    const Tensors before = session.weights();
    session.infer();
    INFO(pb::to_string(layer.input));
    CHECK(session.weights() == before);
  }
}

TEST_CASE("pools of many channels agree with the reference in inference") {
  Backend cpu("cpu");
  for (const char* pool : {"max_pool", "average_pool"}) {
    const Network network = around({71, 5, 6}, [=](Graph& g, Node x) {
      return g.op(pool, {x}, Spec().set("window", Shape{3, 3}).stride({2}).padding({1}).round_up());
    });
    INFO(std::string(pool));
    CHECK(compare_step(cpu, network, {.phase = PB_PHASE_INFER}) == "");
  }
}

TEST_CASE("a NaN passes through inference's bounds and max pool") {
  const Network network = around({32, 3, 8}, [](Graph& g, Node x) {
    x = g.relu6(
        g.conv(g.relu(g.conv(x, 32, {1}, "first")), 32, {3}, Spec().groups(32).same_padding()));
    return g.max_pool(x, {3});
  });
  for_each_instruction_set([&](const std::string& /*name*/) {
    Backend cpu("cpu");
    Session session(cpu, network, {.phase = PB_PHASE_INFER});
    auto bias = session.weights().at("first.bias");
    bias[5] = NAN;
    session.write("first.bias", bias);
    CHECK(
        std::ranges::any_of(session.infer().at("y"), [](auto value) { return std::isnan(value); }));
  });
}
