// Real cuDNN compiles plans for the transformers' attention on an H100. Nothing is executed.
#include <doctest/doctest.h>

#include "plugins/backends/cuda/cudnn/fused_attention.hpp"
#include "tests/gpu/plans/skipping.hpp"
#include "tests/gpu/recording/recording.hpp"

namespace {

// As the models lay it out: q, k and v side by side in each token.
struct AttentionLayer {
  int64_t batch, heads, key_heads, tokens;
  bool causal;
  bool padded = false;
  int64_t width = 64;
  PbType type = pb::bfloat16;

  [[nodiscard]] engine::AttentionBackward passes() const {
    const auto view = [&](int64_t count, int64_t first, int64_t all) {
      return engine::Tensor{{batch, tokens, all, width}, type, {}, 0}.viewed(
          {batch, count, tokens, width}, {tokens * all * width, width, all * width, 1},
          first * width);
    };
    const int64_t all = heads + 2 * key_heads;
    const engine::Tensor y = view(heads, 0, heads);
    const engine::Tensor dk = view(key_heads, 0, key_heads);
    const engine::Tensor mask{{batch, 1, 1, tokens}, pb::uint8, {}, padded ? 1 : -1};
    return {{.scale = 0.125,
             .causal = causal,
             .q = view(heads, 0, all),
             .k = view(key_heads, heads, all),
             .v = view(key_heads, heads + key_heads, all),
             .mask = mask,
             .y = y,
             .log_sums = {{batch, heads, tokens, 1}, pb::float32, {}, 2}},
            y,
            y,
            dk,
            dk};
  }
};

constexpr engine::Settings in_16_bits{.precision = PB_PRECISION_BF16};

// The first choice is compiled, needs no copies, and has no room for the scores of each head.
template <class Op>
void check_first_choice(const Op& op, const AttentionLayer& layer) {
  gpu::FusedAttention attention(nullptr);
  doubles::compile_engines(true);
  const engine::Kernel kernel = attention.candidates(op, in_16_bits).at(0).build();
  doubles::compile_engines(false);
  INFO(kernel.implementation);
  CHECK(doubles::last_plan().notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  CHECK(kernel.implementation != doctest::Contains("copies"));
  CHECK(kernel.workspace_bytes <
        sizeof(float) * layer.batch * layer.heads * layer.tokens * 3 * layer.width);
}

void check_both_passes(const AttentionLayer& layer, bool infers = false) {
  if (!testing::must_skip()) {
    engine::AttentionBackward backward = layer.passes();
    check_first_choice(backward, layer);
    backward.forward.log_sums = infers ? engine::Tensor{} : backward.forward.log_sums;
    check_first_choice(backward.forward, layer);
  }
}

}  // namespace

TEST_CASE("GPT-2's causal attention has plans in both passes") {
  check_both_passes({8, 12, 12, 1024, true});
}

TEST_CASE("Llama's grouped attention has plans for a padded prompt and for its gradient") {
  check_both_passes({2, 9, 3, 512, true, true}, true);
}

TEST_CASE("BERT's padded attention has plans in both passes in fp16") {
  check_both_passes({32, 12, 12, 512, false, true, 64, pb::float16});
}

TEST_CASE("ViT's attention on 197 tokens has plans in both passes") {
  check_both_passes({64, 12, 12, 197, false});
}

TEST_CASE("attention is offered from compute capability 8.0 on, and not for any width") {
  if (testing::must_skip()) {
    return;
  }
  const std::string usual = doubles::gpu_description();
  recording::Json other = recording::Json::parse(usual);
  for (const int capability : {750, 800, 890, 1000, 1200}) {
    INFO(capability);
    other["deviceVer"] = capability;
    doubles::describe_gpu(other.dump());
    gpu::FusedAttention attention(nullptr);
    // A batch that no recording holds.
    const auto backward = AttentionLayer{3, 32, 8, 300, true, false, 128, pb::float16}.passes();
    CHECK(attention.has_plan(backward.forward, in_16_bits) == (capability >= 800));
    CHECK(attention.has_plan(backward, in_16_bits) == (capability >= 800));
    // NVIDIA documents a gradient of heads this wide for Hopper alone.
    CHECK(!attention.has_plan(AttentionLayer{3, 2, 2, 300, true, false, 256}.passes(), in_16_bits));
  }
  doubles::describe_gpu(usual);
  gpu::FusedAttention attention(nullptr);
  CHECK(!attention.has_plan(AttentionLayer{3, 2, 2, 64, true, false, 264}.passes(), in_16_bits));
}
