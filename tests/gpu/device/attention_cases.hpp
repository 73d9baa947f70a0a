// Attention in the shapes that a GPU's kernels take, for a real one and for the emulator.
#pragma once

#include <cmath>

#include "tests/backends/op_table.hpp"

namespace testing {

struct AttentionCase {
  // Padding hides the first keys of each sample, and all of the last one's.
  enum Mask { no_mask, padding, scattered, added };

  std::string name;
  int64_t queries;
  int64_t keys;
  bool causal = false;
  Mask mask = no_mask;
  int64_t heads = 4;
  int64_t key_heads = 2;
  int64_t width = 8;
  int64_t value_width = width;
  int64_t skipped = 0;  // columns before each row of the queries, keys and values
  double dropout = 0;

  static constexpr int64_t samples = 2;

  [[nodiscard]] Network network() const {
    return {{{"input", pb::float32, {1}}}, [*this](pb::Graph& g) { describe(g); }, 1};
  }

 private:
  [[nodiscard]] pb::Node mask_in(pb::Graph& g) const {
    if (mask == padding) {
      std::vector<double> kept(samples * keys);
      std::fill(kept.begin() + keys / 2, kept.begin() + keys, 1);
      return g.greater(g.constant({samples, 1, 1, keys}, kept), g.scalar(0.5));
    }
    const pb::Node is_kept = g.greater(noise(g, {heads, queries, keys}), g.scalar(-0.25));
    return mask == scattered ? is_kept
                             : g.where(is_kept, noise(g, {queries, keys}), g.scalar(-HUGE_VAL));
  }

  void describe(pb::Graph& g) const {
    const auto operand = [&](const char* weight, int64_t tokens, int64_t count, int64_t columns) {
      const pb::Node x = g.parameter({samples, tokens, count, skipped + columns},
                                     pb::Spec(weight).weights(pb::uniform(1.5)));
      const pb::Node moved = g.add(x, g.reshape(g.input("input"), {1}));
      return g.transpose(g.slice(moved, 3, skipped, skipped + columns), {0, 2, 1, 3});
    };
    std::vector inputs{operand("q", queries, heads, width), operand("k", keys, key_heads, width),
                       operand("v", keys, key_heads, value_width)};
    if (mask != no_mask) {
      inputs.push_back(mask_in(g));
    }
    const pb::Node y =
        g.op("attention", inputs, pb::Spec().set("causal", causal).set("dropout", dropout));
    g.output("y", y);
    // Squares, since terms of either sign could cancel to a loss that is mostly rounding.
    const pb::Node error = g.add(y, noise(g, g.shape(y)));
    g.minimize(g.mean_loss(g.multiply(g.multiply(error, error), g.scalar(16))));
  }
};

// For cuDNN, in 16 bits. `scale` makes the sequences longer.
inline std::vector<AttentionCase> fused_attention_cases(int64_t scale = 1) {
  using enum AttentionCase::Mask;
  const int64_t few = 9 * scale;
  const int64_t more = 13 * scale;
  return {{.name = "plain", .queries = more, .keys = few, .key_heads = 4, .value_width = 16},
          {"causal", more, more, true},
          {"causal with more keys", few, more, true},
          {"causal with more queries", more, few, true},
          {"padded", few, more, false, padding},
          {"padded and causal", more, more, true, padding},
          {"masked and causal with more keys", few, more, true, scattered},
          {.name = "added", .queries = few, .keys = few, .mask = added, .key_heads = 1},
          {.name = "misaligned", .queries = few, .keys = few, .skipped = 3}};
}

// For our own kernel, in inference: several tiles of keys and of rows, and widths that have no
// quads or that outnumber a block's threads.
inline std::vector<AttentionCase> decoding_cases() {
  using enum AttentionCase::Mask;
  return {{"one query", 1, 259, true, no_mask, 3, 1, 12},
          {"padded", 1, 300, true, padding},
          {"several queries", 3, 130, true, scattered, 6, 2, 7, 5},
          {"more queries than keys", 5, 2, true, added},
          {"wide", 1, 5, false, no_mask, 1, 1, 3, 131},
          {"misaligned", 2, 9, false, no_mask, 2, 2, 8, 8, 1}};
}

}  // namespace testing
