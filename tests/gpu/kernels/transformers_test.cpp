// Attention, generation and a language model's head on the emulated GPU.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/argmax_cases.hpp"
#include "tests/backends/tiny_decoder.hpp"
#include "tests/gpu/device/attention_cases.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"
#include "tests/gpu/libraries/cudnn_double.hpp"

using namespace testing;
using doctest::Contains;

namespace {

bool has_expanded_attention(Backend& gpu, const Network& network, const Setup& setup) {
  return std::ranges::any_of(Session(gpu, network, setup).report().notes, [](const auto& note) {
    return note.find("no kernel for attention") != std::string::npos;
  });
}

}  // namespace

TEST_CASE("cuDNN's attention and its gradient agree with the reference") {
  bool in_bf16 = false;
  for (const AttentionCase& each : fused_attention_cases()) {
    in_bf16 = !in_bf16;
    INFO(each.name);
    Backend gpu = emulated_gpu({.reversed = in_bf16});
    const Setup setup{.precision = in_bf16 ? PB_PRECISION_BF16 : PB_PRECISION_FP16,
                      .flags = replayed};
    const std::string kernels = kernels_of(gpu, each.network(), setup);
    CHECK(kernels == Contains("cudnn attention"));
    CHECK((kernels.find("on dense copies") != std::string::npos) == (each.skipped > 0));
    CHECK(!has_expanded_attention(gpu, each.network(), setup));
    CHECK(compare_step(gpu, each.network(), setup) == "");
  }
}

TEST_CASE("attention is expanded with a note where cuDNN has no plan or other dropout") {
  const AttentionCase usual{"", 9, 9, true};
  AttentionCase dropping = usual;
  dropping.dropout = 0.25;
  AttentionCase narrow = usual;
  narrow.width = 6;
  for (const auto& [each, precision] : {std::pair{usual, PB_PRECISION_FP32},
                                        {usual, PB_PRECISION_TF32},
                                        {dropping, PB_PRECISION_BF16},
                                        {narrow, PB_PRECISION_FP16}}) {
    INFO("precision ", precision);
    Backend gpu = emulated_gpu();
    CHECK(has_expanded_attention(gpu, each.network(), {.precision = precision}));
    CHECK(kernels_of(gpu, each.network(), {.precision = precision}) != Contains("cudnn"));
    CHECK(compare_step(gpu, each.network(), {.precision = precision}) == "");
  }
}

TEST_CASE("a wrong operation in either of cuDNN's graphs is found by comparison and verification") {
  const Network network = AttentionCase{"", 9, 9, true}.network();
  const Setup setup{.precision = PB_PRECISION_FP16};
  for (const auto& [meant, taken, pass] :
       {std::tuple{CUDNN_POINTWISE_CMP_GE, CUDNN_POINTWISE_CMP_GT, "forward"},
        {CUDNN_POINTWISE_LOG, CUDNN_POINTWISE_IDENTITY, "forward"},
        {CUDNN_POINTWISE_IDENTITY, CUDNN_POINTWISE_RELU_FWD, "backward"}}) {
    const std::string mistake = std::to_string(meant) + " " + std::to_string(taken);
    INFO(mistake);
    setenv(doubles::mistaken_mode_variable, mistake.c_str(), 1);
    Backend gpu = emulated_gpu();
    CHECK(compare_step(gpu, network, setup) == Contains("is off by"));
    const std::string complaint = verify_step(gpu, network, setup);
    CHECK(complaint == Contains("cudnn attention"));
    CHECK(complaint == Contains(pass));
    unsetenv(doubles::mistaken_mode_variable);
  }
}

TEST_CASE("attention for a few queries agrees with the reference in each type") {
  for (const AttentionCase& each : decoding_cases()) {
    for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16, PB_PRECISION_FP16}) {
      INFO(each.name, ", precision ", precision);
      Backend gpu = emulated_gpu({.reversed = precision == PB_PRECISION_BF16});
      const Setup setup{.precision = precision, .flags = replayed, .phase = PB_PHASE_INFER};
      CHECK(kernels_of(gpu, each.network(), setup) == Contains("attention in tiles of keys"));
      CHECK(compare_step(gpu, each.network(), setup) == "");
    }
  }
}

TEST_CASE("generation from graphs gives the reference's tokens, and is verified") {
  const auto check = [](const TinyDecoder& model, int32_t precision) {
    INFO(model.prompt_tokens, " tokens in a prompt, precision ", precision);
    Backend gpu = emulated_gpu({.reversed = model.masked});
    CHECK(compare_generation(gpu, model, {.precision = precision, .flags = replayed}) == "");
  };
  check({.batch = 2, .new_tokens = 4}, PB_PRECISION_FP32);
  check({.prompt_tokens = 9, .new_tokens = 3, .masked = true, .layers = 1}, PB_PRECISION_BF16);
  // The keys come to fill a second tile.
  check({.batch = 1, .prompt_tokens = 126, .new_tokens = 5, .layers = 1}, PB_PRECISION_FP16);
}

TEST_CASE("each decoded token is one graph, with no launch or copy or wait between them") {
  const TinyDecoder model{.batch = 1, .new_tokens = 6, .masked = true, .layers = 1};
  const auto counts_of = [&](int64_t new_tokens, uint32_t flags) {
    Backend gpu = emulated_gpu();
    TinyDecoder sized = model;
    sized.new_tokens = new_tokens;
    Session session(gpu, sized.generating(), {.flags = flags, .phase = PB_PHASE_GENERATE});
    session.generate();
    emulator::Counts first;
    session.generate(nullptr, [&] { first = emulator::counts(); });
    const emulator::Counts last = emulator::counts();
    return std::array{last.graph_launches - first.graph_launches, last.launches - first.launches,
                      last.copies - first.copies, last.synchronizations - first.synchronizations,
                      last.allocations - first.allocations};
  };
  // What follows the last token, which is the reading of the outputs, is the same for any number.
  auto expected = counts_of(2, replayed);
  CHECK(expected[0] == 1);
  CHECK(expected[2] > 0);
  expected[0] = 5;
  CHECK(counts_of(6, replayed) == expected);
  CHECK(counts_of(3, op_by_op)[1] > expected[1] + 20);
}

TEST_CASE("the GPU's argmax takes the first of equal maxima, and a NaN before any number") {
  Backend gpu = emulated_gpu();
  CHECK(argmax_of_edge_cases(gpu) == std::vector<float>{1099, 600, 7, 513, 0});
}

TEST_CASE("the products of an odd vocabulary are also offered on padded copies") {
  for (const bool transposed : {false, true}) {
    const Network network = around({8}, [=](pb::Graph& g, pb::Node x) {
      return g.tanh(g.linear(x, 1027, transposed ? pb::Spec().transposed() : pb::Spec()));
    });
    Backend gpu = emulated_gpu();
    const Setup setup{.precision = PB_PRECISION_BF16,
                      .flags = replayed,
                      .choices = pb::Options().set("*", "1000")};
    CHECK(kernels_of(gpu, network, setup) == Contains(", on padded copies + bias"));
    CHECK(compare_step(gpu, network, setup) == "");
  }
}
