// Scaled dot-product attention, and its gradient.
#pragma once

#include <plugbench/random.hpp>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// Training keeps the probability of row-major index i in [batch, heads, queries, keys] by the rule
// of the op "dropout". A rate of 0 keeps them all.
struct AttentionDropout {
  float rate = 0;
  pb::Random random{0};
  int64_t first_index = 0;

  static AttentionDropout of(const Attributes& attributes);
};

// The compound op "attention": y = dropout(softmax(scale q k^T + mask)) v.
//
// q, k, v and y are [batch, heads, tokens, width] in the compute type. They are views with any
// offset and strides, but 1 along the width. k and v may have fewer heads, each of which serves a
// run of neighbouring query heads. y lies in memory as [batch, queries, heads, width].
//
// The mask is absent, or a view of [batch, heads, queries, keys] whose strides may be 0: of reals
// in the exact type, which are added, or of booleans, which keep a score. `key_count` is absent, or
// one int64 in the device's memory, from 1 to the number of keys: the keys from there on do not
// exist, though they are finite. With `causal`, the last query sees all keys that exist, and each
// earlier query one fewer. A query that is left no key gives 0.
//
// `log_sums` is absent in inference. It is planar [batch, heads, queries, 1] in the exact type: the
// logarithm of each softmax's denominator, or 0 for a query with no key.
struct Attention {
  double scale;
  bool causal;
  AttentionDropout dropout;
  Tensor q, k, v, mask, key_count, y, log_sums;

  static Attention of(const Call& call);
};

// The compound op "attention_gradient", which computes the scores again. `forward` has that pass's
// operands, all of which are inputs here, and no `key_count`. dy is a view like q. dq, dk and dv
// are all present, and lie in memory as [batch, tokens, heads, width].
struct AttentionBackward {
  Attention forward;
  Tensor dy, dq, dk, dv;

  static AttentionBackward of(const Call& call);
};

}  // namespace engine
