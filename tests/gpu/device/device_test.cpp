// The CUDA back end on a real GPU. Every case skips where there is none.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/backends/tiny_decoder.hpp"
#include "tests/gpu/device/attention_cases.hpp"
#include "tests/gpu/device/kernel_cases.hpp"
#include "tests/gpu/device/real_gpu.hpp"

using namespace testing;

namespace {

constexpr uint32_t eager = PB_MODEL_FUSION | PB_MODEL_FAST_ALGORITHMS;
constexpr uint32_t replayed = eager | PB_MODEL_REPLAY;

void check_table(int32_t precision) {
  on_gpu(precision, [=](Backend& gpu) {
    CHECK(compare_table(gpu, {.precision = precision, .flags = replayed}) == "");
  });
}

// Large enough to be tuned, and for the libraries to choose their tensor-core engines.
Network tuned_net() {
  return {{{"input", pb::float32, {3, 24, 24}}, pb::labels("target", 10)},
          [](pb::Graph& g) {
            const pb::Spec same = pb::Spec().same_padding();
            pb::Node x = g.tanh(g.conv(g.input("input"), 64, {3, 3}, same));
            x = g.average_pool(g.tanh(g.conv(x, 64, {3, 3}, same)), {4, 4});
            x = g.dense(g.sigmoid(g.dense(x, 512)), 10);
            g.minimize(g.softmax_cross_entropy(x, g.input("target")));
          },
          8};
}

void check_candidates(int32_t precision) {
  on_gpu(precision, [=](Backend& gpu) {
    CHECK(compare_candidates(
              gpu, small_conv_net(),
              {.precision = precision, .layout = PB_LAYOUT_AUTO, .flags = replayed}) == "");
  });
}

}  // namespace

TEST_CASE("every op agrees with the reference in fp32") {
  check_table(PB_PRECISION_FP32);
}

TEST_CASE("every op agrees with the reference in tf32") {
  check_table(PB_PRECISION_TF32);
}

TEST_CASE("every op agrees with the reference in bf16") {
  check_table(PB_PRECISION_BF16);
}

TEST_CASE("every op agrees with the reference in fp16") {
  check_table(PB_PRECISION_FP16);
}

TEST_CASE("three updates agree with the reference in graph replay and op by op") {
  on_gpu(PB_PRECISION_FP32, [](Backend& gpu) {
    for (const Network& network : {small_fcn(), small_conv_net()}) {
      for (const uint32_t flags : {replayed, eager}) {
        CHECK(compare_training(gpu, network, {.flags = flags, .optimizer = sgd(0.1, 0.9)}, true) ==
              "");
        CHECK(compare_training(gpu, network, {.flags = flags, .optimizer = adam(1e-3)}, false) ==
              "");
      }
    }
  });
}

TEST_CASE("graph replay gives the losses of eager steps in fp16") {
  on_gpu(PB_PRECISION_FP16, [](Backend& gpu) {
    Setup setup{.precision = PB_PRECISION_FP16, .flags = replayed, .optimizer = sgd(0.1, 0.9)};
    Session replaying(gpu, small_conv_net(), setup);
    setup.flags = eager;
    Session stepping(gpu, small_conv_net(), setup);
    for (int64_t step = 0; step < 5; ++step) {
      // Some of cuDNN's engines add in no fixed order, so the last place may differ.
      CHECK(replaying.train(step) == doctest::Approx(stepping.train(step)).epsilon(0x1p-10));
    }
  });
}

TEST_CASE("graph replay with steps side by side gives the bits of eager steps") {
  on_gpu(PB_PRECISION_FP16, [](Backend& gpu) {
    for (const int64_t tokens : {5, 2'000}) {
      Setup setup{.precision = PB_PRECISION_FP16, .flags = eager, .optimizer = adam(1e-2)};
      const Tensors expected = weights_after_updates(gpu, tokens, setup);
      setup.flags = replayed;
      CHECK((weights_after_updates(gpu, tokens, setup) == expected));
    }
  });
}

TEST_CASE("large kernels agree with the reference") {
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16, PB_PRECISION_FP16}) {
    on_gpu(precision, [=](Backend& gpu) {
      for (const KernelCase& each : kernel_cases()) {
        INFO(each.kernel, " in precision ", precision);
        CHECK(compare_step(gpu, each.network,
                           {.precision = precision, .flags = replayed, .phase = each.phase}) == "");
      }
    });
  }
}

TEST_CASE("every candidate agrees with the reference in fp32 and tf32") {
  check_candidates(PB_PRECISION_FP32);
  check_candidates(PB_PRECISION_TF32);
}

TEST_CASE("every candidate agrees with the reference in bf16 and fp16") {
  check_candidates(PB_PRECISION_BF16);
  check_candidates(PB_PRECISION_FP16);
}

TEST_CASE("attention agrees with the reference by each of cuDNN's engines") {
  for (const int32_t precision : {PB_PRECISION_BF16, PB_PRECISION_FP16}) {
    on_gpu(precision, [=](Backend& gpu) {
      // Long enough, in fp16, for padding to hide a whole tile of keys.
      for (const AttentionCase& each :
           fused_attention_cases(precision == PB_PRECISION_FP16 ? 21 : 1)) {
        INFO(each.name);
        CHECK(compare_candidates(gpu, each.network(),
                                 {.precision = precision, .flags = replayed}) == "");
      }
    });
  }
}

TEST_CASE("decoding and generation agree with the reference") {
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_FP16}) {
    on_gpu(precision, [=](Backend& gpu) {
      const Setup setup{.precision = precision, .flags = replayed, .phase = PB_PHASE_INFER};
      for (const AttentionCase& each : decoding_cases()) {
        INFO(each.name);
        CHECK(compare_step(gpu, each.network(), setup) == "");
      }
      CHECK(compare_generation(gpu, {.prompt_tokens = 125, .masked = true}, setup) == "");
    });
  }
}

TEST_CASE("tuned choices agree with the reference") {
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_FP16}) {
    on_gpu(precision, [=](Backend& gpu) {
      Setup setup{.precision = precision, .flags = replayed};
      for (const auto& [key, choice] : Session(gpu, tuned_net(), setup).tune().properties) {
        setup.choices.set(key, choice);
      }
      REQUIRE(!setup.choices.all().empty());
      CHECK(compare_step(gpu, tuned_net(), setup) == "");
    });
  }
}
