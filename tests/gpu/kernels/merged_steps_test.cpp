// What a GPU does in one launch and the host in several.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

using namespace testing;
using doctest::Contains;
using pb::Shape;
using pb::Spec;

namespace {

Network pooled(const Shape& shape, const Shape& window, const Spec& spec = {}) {
  return around(shape,
                [=](pb::Graph& g, pb::Node x) { return g.max_pool(g.elu(x), window, spec); });
}

}  // namespace

TEST_CASE("a max pool takes the gradients of the activation and the bias before it") {
  const std::map<std::string, Network> networks{
      {"padded", pooled({8, 7, 6}, {3, 2}, Spec().padding({1}))},
      {"padded with gaps", pooled({4, 9, 8}, {2, 2}, Spec().stride({3}).padding({1}).round_up())},
      {"down to one pixel", pooled({8, 3, 2}, {2, 2})},
      {"one channel", pooled({1, 9}, {2})},
      {"3-D", pooled({8, 3, 5, 4}, {1, 2, 2}, Spec().round_up())}};
  for (const bool planar : {false, true}) {
    Backend gpu = emulated_gpu({.reversed = planar});
    const Setup setup{.layout = planar ? PB_LAYOUT_CHANNELS_FIRST : PB_LAYOUT_CHANNELS_LAST,
                      .flags = replayed};
    for (const auto& [name, network] : networks) {
      INFO(name, ", planar ", planar);
      CHECK(kernels_of(gpu, network, setup) == Contains("max pool + elu + bias gradient"));
      CHECK(compare_step(gpu, network, setup) == "");
    }
  }
}

TEST_CASE("verification finds a pool that leaves out the slope or the bias") {
  const Network network = pooled({8, 6, 6}, {2, 2});
  for (const auto& [fault, result] : {std::pair{"drop_slope", "the input's gradient"},
                                      std::pair{"drop_bias", "the bias's gradient"}}) {
    emulator::reset();
    Backend faulty(PLANTED_CUDA, fault);
    const std::string found = verify_step(faulty, network, {});
    CHECK(found == Contains("'max pool + "));
    CHECK(found == Contains(result));
  }
}

TEST_CASE("sums over many blocks have the same bits in either order of the blocks") {
  // 40 blocks for each bias and 157 for the loss: two levels, and groups that are not full.
  const Network network{{{"input", pb::float32, {1}}, {"target", pb::float32, {4}}},
                        [](pb::Graph& g) {
                          const pb::Node y = g.tanh(g.dense(g.input("input"), 4));
                          g.minimize(g.l2_loss(y, g.input("target")));
                        },
                        40'000};
  const auto second_step = [&](bool reversed) {
    Backend gpu = emulated_gpu({.reversed = reversed});
    Session session(gpu, network, {.flags = replayed});
    session.train(0);
    session.randomize_fields(1);
    const double loss = session.train(1);
    CHECK(session.verify().metrics.at("closest_call") < 1);
    return std::pair(loss, session.gradients());
  };
  CHECK((second_step(false) == second_step(true)));
}

TEST_CASE("small weights share their updates, with decay on the matrices alone") {
  // With no kink for rounding to tip.
  const Network network =
      around({6}, [](pb::Graph& g, pb::Node x) { return g.tanh(g.dense(g.sigmoid(x), 24)); }, 8);
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_FP16}) {
    for (const double clip_norm : {0.0, 0.05}) {
      Backend gpu = emulated_gpu();
      Setup setup{.precision = precision,
                  .flags = replayed,
                  .optimizer = sgd(0.1, 0.9, emulated_plugins()),
                  .clip_norm = clip_norm};
      setup.optimizer->options.set("weight_decay", 0.5);
      const std::string names = kernels_of(gpu, network, setup);
      CHECK(names == Contains("sgd on head.bias and 2 more"));
      CHECK(names == Contains("sgd on head.weight and 2 more"));
      CHECK(compare_training(gpu, network, setup, true) == "");
    }
  }
}

TEST_CASE("any other optimizer is given each weight under its own name") {
  Backend gpu = emulated_gpu();
  Optimizer other = sgd(0.1, 0.9, emulated_plugins());
  other.alias = "other";
  const std::string names = kernels_of(gpu, small_fcn(), {.optimizer = other});
  CHECK(names == Contains("other on head.bias;"));
  CHECK(names.find("more") == std::string::npos);
}

TEST_CASE("verification finds a weight that a shared update leaves out") {
  Backend gpu = emulated_gpu();
  const Optimizer impostor{PLANTED_CUDA, "short", sgd(0.1, 0).options, "sgd"};
  CHECK(verify_step(gpu, small_fcn(), {.optimizer = impostor}) ==
        Contains("layer 'small weights', update: 'sgd on head.bias and 2 more' gave"));
}
