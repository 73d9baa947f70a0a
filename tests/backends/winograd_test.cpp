// Winograd's convolutions, and the direct ones that stand beside them, against the reference.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/backends/instruction_sets.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;
using pb::Shape;
using pb::Spec;

namespace {

// As many as any convolution has, but for those with larger tiles.
constexpr int candidates = 6;

struct WinogradLayer {
  Shape input;
  int64_t outputs;
  Shape window;
  Spec spec;
  std::string activation;
  Shape pool;
  Spec pooling;
  int64_t batch = 2;
};

Network network_of(const WinogradLayer& layer) {
  return around(
      layer.input,
      [layer](pb::Graph& g, pb::Node x) {
        x = g.conv(x, layer.outputs, layer.window, layer.spec);
        x = layer.activation.empty() ? x : g.op(layer.activation, {x});
        return layer.pool.empty() ? x : g.max_pool(x, layer.pool, layer.pooling);
      },
      layer.batch);
}

std::vector<WinogradLayer> awkward_layers() {
  const Spec same = Spec("conv").same_padding();
  const Spec up = Spec().round_up();
  std::vector<WinogradLayer> layers{
      {{1, 1, 1}, 1, {3, 3}, same},
      {{3, 3, 3}, 2, {3, 3}, Spec().no_bias()},
      {{16, 14, 14}, 16, {3, 3}, same, "relu", {2, 2}},
      {{2, 37, 41}, 5, {3, 3}, same, "tanh", {2, 2}, up, 3},
      {{67, 5, 6}, 131, {3, 3}, same, "elu", {2, 2}, up, 1},
      {{150, 2, 3}, 33, {3, 3}, same, "", {}, {}, 1},
      {{5, 6, 9}, 17, {3, 3}, Spec().padding({0, 4}), "", {2, 2}},
      {{4, 9, 10}, 6, {3, 3}, same, "relu", {3, 3}, Spec().stride({2})},
      {{3, 19, 6, 7}, 9, {3, 3, 3}, same, "elu", {2, 2, 2}, up},
      {{2, 11, 13, 9}, 3, {3, 3, 3}, same, "selu", {2, 2, 2}},
      {{17, 2, 7, 7}, 70, {3, 3, 3}, same, "elu", {1, 2, 2}, up, 1},
      {{4, 1, 5, 4}, 4, {3, 3, 3}, same, "sigmoid"},
      {{3, 6, 5, 5}, 4, {3, 3, 3}, Spec()},
      {{2, 3, 4, 4}, 3, {2, 3, 3}, Spec().padding({7, 1, 2}), "tanh"},
      {{3, 7, 5, 6}, 5, {5, 3, 3}, same},
      {{3, 4, 5, 6}, 5, {1, 3, 3}, same}};
  for (const char* activation : {"relu6", "leaky_relu", "selu", "sigmoid"}) {
    layers.push_back(
        {{6, 7, 5}, 19, {3, 3}, Spec(same).weights(pb::uniform(1)), activation, {2, 2}});
  }
  return layers;
}

void check_awkward_layers(int32_t threads) {
  Backend cpu("cpu", threads);
  for (const WinogradLayer& layer : awkward_layers()) {
    for (int candidate = 0; candidate < candidates; ++candidate) {
      INFO(pb::to_string(layer.input), " by candidate ", candidate, " on ", threads, " threads");
      CHECK(compare_step(cpu, network_of(layer),
                         {.choices = pb::Options().set("*", std::to_string(candidate))}) == "");
    }
  }
}

std::string implementations(const Session& session) {
  std::string names;
  for (const auto& kernel : session.info().kernels) {
    names += kernel.implementation + "\n";
  }
  return names;
}

Network pooled() {
  return network_of({{8, 32, 32}, 64, {3, 3}, Spec("conv").same_padding(), "relu", {2, 2}, {}, 32});
}

}  // namespace

TEST_CASE("every candidate for a 3x3 convolution agrees with the reference at awkward sizes") {
  for_each_instruction_set([](const std::string& name) {
    Backend cpu("cpu");
    REQUIRE(implementations(Session(cpu, pooled())).find(name) != std::string::npos);
    check_awkward_layers(2);
  });
  check_awkward_layers(1);
  check_awkward_layers(5);
}

TEST_CASE("larger tiles, tiles along the depth and bf16 agree with the reference") {
  const Spec same = Spec("conv").same_padding();
  const Spec up = Spec().round_up();
  const std::vector<std::pair<const char*, WinogradLayer>> layers{
      {"F(6x6,3x3)", {{17, 11, 17}, 19, {3, 3}, same, "tanh", {2, 2}, up, 1}},
      {"F(6x6,3x3)", {{16, 6, 5}, 70, {3, 3}, same, "elu", {}, {}, 3}},
      {"F(4x4x4,3x3x3)", {{17, 7, 3, 5}, 18, {3, 3, 3}, same, "elu", {2, 2, 2}, up, 1}},
      {"F(4x4x4,3x3x3)", {{16, 23, 2, 2}, 16, {3, 3, 3}, Spec().padding({2, 1, 1}), "", {}, {}, 1}},
      {"F(4x4x4,3x3x3)", {{16, 4, 2, 2}, 67, {3, 3, 3}, same, "tanh", {}, {}, 1}}};
  const auto check = [&](int32_t threads, int32_t precision, int candidate) {
    Backend cpu("cpu", threads);
    for (const auto& [name, layer] : layers) {
      INFO(pb::to_string(layer.input), " by candidate ", candidate, " in precision ", precision);
      const Setup setup{.precision = precision,
                        .choices = pb::Options().set("*", std::to_string(candidate))};
      CHECK(implementations(Session(cpu, network_of(layer), setup)).find(name) !=
            std::string::npos);
      CHECK(compare_step(cpu, network_of(layer), setup) == "");
    }
  };
  // They follow the four that every small filter has.
  for_each_instruction_set([&](const std::string& /*name*/) { check(2, PB_PRECISION_FP32, 4); });
  Backend cpu("cpu");
  for (const int32_t precision : precisions_of_cpu(cpu)) {
    check(3, precision, 6);
  }
}

TEST_CASE("the last candidate that is tested is a direct one") {
  Backend cpu("cpu");
  const Session session(cpu, pooled(),
                        {.choices = pb::Options().set("*", std::to_string(candidates - 1))});
  CHECK(implementations(session).find("Winograd") == std::string::npos);
}

TEST_CASE("an activation after a folded pool, and a second pool, agree with the reference") {
  Backend cpu("cpu");
  const Network network = around({3, 9, 11}, [](pb::Graph& g, pb::Node x) {
    x = g.elu(g.max_pool(g.conv(x, 7, {3, 3}, Spec().same_padding()), {2, 2}));
    return g.max_pool(x, {2, 2});
  });
  CHECK(compare_step(cpu, network, {}) == "");
}

TEST_CASE("direct algorithms leave Winograd out") {
  Backend cpu("cpu");
  CHECK(implementations(Session(cpu, pooled())).find("Winograd") != std::string::npos);
  Session direct(cpu, pooled(), {.flags = PB_MODEL_FUSION});
  CHECK(implementations(direct).find("Winograd") == std::string::npos);
  for (const auto& [step, choice] : direct.tune().properties) {
    CHECK(choice.find("Winograd") == std::string::npos);
  }
}

TEST_CASE("Winograd reports a quarter of the direct count as executed") {
  Backend cpu("cpu");
  int passes = 0;
  for (const pb::KernelInfo& kernel : Session(cpu, pooled()).info().kernels) {
    passes += kernel.layer == "conv" && kernel.implementation != "convert" ? 1 : 0;
    CHECK(kernel.executed_flops == (kernel.layer == "conv" ? kernel.flops / 4 : 0));
  }
  CHECK(passes == 3);
}

TEST_CASE("a folded pool's input is never stored") {
  Backend cpu("cpu");
  constexpr uint64_t input_bytes = uint64_t{32} * 64 * 32 * 32 * sizeof(float);
  const Session fused(cpu, pooled(), {.phase = PB_PHASE_INFER});
  const Session apart(cpu, pooled(), {.flags = PB_MODEL_FAST_ALGORITHMS, .phase = PB_PHASE_INFER});
  CHECK(fused.info().memory_bytes < input_bytes);
  CHECK(apart.info().memory_bytes > input_bytes);
}

TEST_CASE("a NaN in a filter reaches the loss through every activation and the pool") {
  for_each_instruction_set([](const std::string& /*name*/) {
    Backend cpu("cpu");
    for (const char* activation :
         {"relu", "relu6", "leaky_relu", "elu", "selu", "sigmoid", "tanh"}) {
      // One channel goes to a direct kernel, and two to Winograd.
      for (const int64_t channels : {1, 2}) {
        Session session(
            cpu,
            network_of({{channels, 6, 6}, channels, {3, 3}, Spec("conv"), activation, {2, 2}}));
        auto filter = session.weights().at("conv.weight");
        filter[4] = NAN;
        session.write("conv.weight", filter);
        INFO(std::string(activation), " of ", channels);
        CHECK(std::isnan(session.train()));
      }
    }
  });
}

TEST_CASE("a thread count always gives the same bits") {
  Backend cpu("cpu", 3);
  Session first(cpu, pooled());
  Session second(cpu, pooled());
  CHECK(first.train() == second.train());
  CHECK(first.gradients() == second.gradients());
}
