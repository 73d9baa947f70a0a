// Sizes that the op table is too small for: a grid that loops, sums in many shares, and tuning.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

using namespace testing;

namespace {

// The elementwise kernels, on values of this shape. No kink is there for rounding to tip, and no
// channel has a mean near 0, against which a relative error would mean nothing.
Network smooth_chain(const pb::Shape& shape, int64_t batch) {
  return {{{"input", pb::uint8, shape, 0, 1.0 / 255}, {"target", pb::float32, shape}},
          [](pb::Graph& g) {
            const pb::Spec shifted = pb::Spec().bias(pb::constant(0.5));
            const pb::Node x = g.tanh(g.batch_norm(g.input("input"), shifted));
            const pb::Node y = g.average_pool(g.dropout(g.batch_norm(x, shifted), 0.25), {1});
            g.minimize(g.l2_loss(g.add(x, y), g.input("target")));
          },
          batch};
}

}  // namespace

TEST_CASE("kernels agree with the reference on more elements than a grid has threads") {
  Backend gpu = emulated_gpu();
  for (const int32_t layout : {PB_LAYOUT_CHANNELS_FIRST, PB_LAYOUT_CHANNELS_LAST}) {
    CHECK(compare_step(gpu, smooth_chain({3, 117'001}, 3), {.layout = layout}) == "");
  }
}

TEST_CASE("kernels agree with the reference on more channels than a block spans") {
  Backend gpu = emulated_gpu({.reversed = true});
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_FP16}) {
    CHECK(compare_step(gpu, smooth_chain({264, 40}, 3), {.precision = precision}) == "");
  }
}

TEST_CASE("tuning runs the candidates on memory of its own and its choices agree") {
  const Network network{
      {{"input", pb::float32, {3, 16, 16}}, pb::labels("target", 10)},
      [](pb::Graph& g) {
        const pb::Node x = g.conv(g.input("input"), 32, {5, 5}, pb::Spec().same_padding());
        const pb::Node hidden = g.dense(g.average_pool(g.tanh(x), {2, 2}), 288);
        g.minimize(g.softmax_cross_entropy(g.dense(g.tanh(hidden), 10), g.input("target")));
      },
      9};
  Backend gpu = emulated_gpu();
  Setup setup{.precision = PB_PRECISION_FP16, .flags = replayed, .prepare = false};
  const Reported tuned = Session(gpu, network, setup).tune();
  REQUIRE(!tuned.properties.empty());
  for (const auto& [key, choice] : tuned.properties) {
    setup.choices.set(key, choice);
  }
  setup.prepare = true;
  CHECK(compare_step(gpu, network, setup) == "");
}
