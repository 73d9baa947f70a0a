#include "tests/backends/agreement.hpp"

#include <doctest/doctest.h>

#include "tests/backends/custom_layers.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/backends/random_graph.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

using namespace testing;

namespace {

// The first step of each case runs op by op, and the second from the graph.
std::string check_table(int32_t precision, bool reversed) {
  const FirstEngineOnly quickly;
  Backend gpu = emulated_gpu({.reversed = reversed});
  return compare_table(gpu, {.precision = precision, .flags = replayed});
}

// Only the libraries' operations have more than one candidate.
void check_candidate(int32_t precision, int32_t layout, const char* candidate) {
  Backend gpu = emulated_gpu();
  for (const OpCase& each : op_table()) {
    if (each.name.starts_with("conv") || each.name.starts_with("dense")) {
      INFO(each.name, " by candidate ", std::string(candidate));
      CHECK(compare_step(gpu, each.network,
                         {.precision = precision,
                          .layout = layout,
                          .flags = replayed,
                          .choices = pb::Options().set("*", candidate)}) == "");
    }
  }
}

void check_training(int32_t precision) {
  for (const Network& network : {small_fcn(), small_conv_net()}) {
    for (const uint32_t flags : {replayed, op_by_op}) {
      for (const bool reversed : {false, true}) {
        INFO("batch ", network.batch, ", flags ", flags, ", reversed ", reversed);
        Backend gpu = emulated_gpu({.reversed = reversed});
        Setup setup{.precision = precision, .flags = flags};
        setup.layout = reversed ? PB_LAYOUT_CHANNELS_FIRST : PB_LAYOUT_CHANNELS_LAST;
        setup.optimizer = sgd(0.1, 0.9, emulated_plugins());
        CHECK(compare_training(gpu, network, setup, true) == "");
        // Adam divides by a gradient's size, so a weight whose gradient is noise moves at random.
        setup.optimizer = adam(1e-3, emulated_plugins());
        CHECK(compare_training(gpu, network, setup, false) == "");
      }
    }
  }
}

}  // namespace

TEST_CASE("every op agrees with the reference in fp32") {
  CHECK(check_table(PB_PRECISION_FP32, false) == "");
}

TEST_CASE("every op agrees with the reference in tf32 with threads reversed") {
  CHECK(check_table(PB_PRECISION_TF32, true) == "");
}

TEST_CASE("every op agrees with the reference in bf16") {
  CHECK(check_table(PB_PRECISION_BF16, false) == "");
}

TEST_CASE("every op agrees with the reference in fp16 with threads reversed") {
  CHECK(check_table(PB_PRECISION_FP16, true) == "");
}

TEST_CASE("random graphs agree with the reference on the emulated GPU") {
  const FirstEngineOnly quickly;
  // A sample, unless PLUGBENCH_TEST_GRAPHS asks for some.
  constexpr size_t most_graphs = 12;
  const std::vector<uint64_t> seeds = random_graph_seeds();
  const size_t step = seeds.size() == random_graph_count() ? seeds.size() / most_graphs + 1 : 1;
  for (size_t i = 0; i < seeds.size(); i += step) {
    Backend gpu = emulated_gpu({.reversed = seeds[i] % 2 == 1});
    CHECK(compare_random_graph(gpu, seeds[i], {.flags = replayed}) == "");
  }
}

TEST_CASE("a custom layer's products agree with the reference, and are recorded") {
  const Network network{{{"input", pb::float32, {4}}, pb::labels("target", 5)},
                        [](pb::Graph& g) {
                          const pb::Node y = with_products(g, g.input("input"));
                          g.minimize(g.softmax_cross_entropy(y, g.input("target")));
                        },
                        7};
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16}) {
    Backend gpu = emulated_gpu();
    CHECK(compare_step(gpu, network, {.precision = precision, .flags = replayed}) == "");
  }
}

TEST_CASE("convolutions and dense layers agree by their second and last candidates in fp32") {
  check_candidate(PB_PRECISION_FP32, PB_LAYOUT_CHANNELS_FIRST, "1");
  check_candidate(PB_PRECISION_FP32, PB_LAYOUT_CHANNELS_FIRST, "1000");
}

TEST_CASE("convolutions and dense layers agree by their second candidate in bf16") {
  check_candidate(PB_PRECISION_BF16, PB_LAYOUT_CHANNELS_LAST, "1");
}

TEST_CASE("a convolutional net agrees by every one of its candidates in fp32 and bf16") {
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16}) {
    Backend gpu = emulated_gpu();
    CHECK(compare_candidates(
              gpu, small_conv_net(),
              {.precision = precision, .layout = PB_LAYOUT_AUTO, .flags = replayed}) == "");
  }
}

TEST_CASE("three updates agree with the reference in fp32 and tf32") {
  check_training(PB_PRECISION_FP32);
  check_training(PB_PRECISION_TF32);
}

TEST_CASE("three updates agree with the reference in bf16 and fp16") {
  check_training(PB_PRECISION_BF16);
  check_training(PB_PRECISION_FP16);
}
