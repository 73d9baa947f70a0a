// Networks that reach the kernels for a real model's sizes, for a real GPU and for the emulator.
#pragma once

#include "tests/backends/op_table.hpp"
#include "tests/backends/stored_layers.hpp"

namespace testing {

struct KernelCase {
  std::string kernel;  // a part of the name of one that it must use
  Network network;
  int32_t phase = PB_PHASE_TRAIN;
};

// Two transformer blocks without attention. The second's gate and values are slices of one product.
inline Network residual_blocks(int64_t tokens, int64_t width, const char* activation) {
  return around(
      {tokens, 8},
      [=](pb::Graph& g, pb::Node input) {
        pb::Node x = g.linear(input, width);
        x = g.add(x, g.linear(g.op(activation, {g.linear(g.layer_norm(x), 24)}), width));
        const pb::Node both = g.linear(g.rms_norm(x), 32);
        const pb::Node gate = g.op(activation, {g.slice(both, 2, 0, 16)});
        return g.add(x, g.linear(g.multiply(g.slice(both, 2, 16, 32), gate), width));
      },
      1);
}

inline Network language_head(int64_t vocabulary, bool tied) {
  return {{{"input", pb::int64, {5}, vocabulary}, {"target", pb::int64, {5}, vocabulary}},
          [=](pb::Graph& g) {
            const pb::Node x = g.tanh(g.embedding(g.input("input"), vocabulary, 8, "embed"));
            const pb::Node logits =
                tied ? g.linear(x, g.weight("embed.weight"), "head") : g.linear(x, vocabulary);
            g.output("x", x);
            g.minimize(g.softmax_cross_entropy(logits, g.input("target"),
                                               tied ? pb::Spec().ignored_label(2) : pb::Spec()));
          },
          2};
}

inline std::vector<KernelCase> kernel_cases() {
  const Network one_row = around(
      {8},
      [](pb::Graph& g, pb::Node x) {
        const pb::Node wide = g.gelu(g.dense(x, 1'608));
        return g.add(g.dense(wide, 7), g.slice(x, 1, 0, 7));
      },
      1);
  const Network bottleneck = around({24, 7, 9}, [](pb::Graph& g, pb::Node x) {
    const pb::Node narrow = g.tanh(g.batch_norm(g.conv(x, 8, {1, 1}, pb::Spec().no_bias())));
    return g.tanh(g.add(g.conv(narrow, 24, {1, 1}), x));
  });
  return {{"gelu + bias gradient", residual_blocks(9, 264, "gelu")},
          {"silu + multiply", residual_blocks(3, 16, "silu")},
          {"normalize gradient + add", residual_blocks(7, 1'040, "gelu_tanh")},
          {"scale and shift gradients, then", residual_blocks(2, 4'104, "gelu")},
          {"softmax cross-entropy", language_head(1'027, false)},
          {"softmax cross-entropy", language_head(8'203, true)},
          {"one row + bias + add", one_row, PB_PHASE_INFER},
          {"one row, bf16 weights + bias", stored_layers("bf16", 1), PB_PHASE_INFER},
          {"one row, int8 weights + bias", stored_layers("int8", 3), PB_PHASE_INFER},
          {"one row, int4 weights + bias", stored_layers("int4", 1), PB_PHASE_INFER},
          {"gather from int4", stored_layers("int4", 11), PB_PHASE_INFER},
          {" + add, then bias + tanh", bottleneck}};
}

// The kernels of these updates all sum in a fixed order, and many of them need
// not wait for one another, so a graph that lacks a dependency changes the bits.
inline Tensors weights_after_updates(Backend& gpu, int64_t tokens, const Setup& setup) {
  Session session(gpu, residual_blocks(tokens, 64, "gelu"), setup);
  for (int64_t step = 0; step < 3; ++step) {
    session.train(step);
  }
  return session.weights();
}

}  // namespace testing
