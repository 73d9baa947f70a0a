// What a spelled-out attention does to its scores, as one scale and one mask.
#pragma once

#include "plugins/backends/passes/rebuilder.hpp"

namespace engine {

// One op between the product of the queries and the keys, and the softmax.
struct ScoreChange {
  Shape scores;  // their shape at this op
  double factor = 1;
  // It is added or, with a `fill`, says which scores that number replaces.
  Value mask;
  std::optional<double> fill;
  bool fills_where_true = false;
};

struct AttentionMask {
  double scale = 1;
  Value mask;          // as the op "attention" takes it, or absent
  Value query_factor;  // if present, 0 for each query that must weigh all keys alike, and else 1
};

// For scores of [batch, heads, queries, keys]. Nothing if no attention would do the same.
std::optional<AttentionMask> join_changes(Rebuilder& g, const std::vector<ScoreChange>& changes,
                                          const Shape& scores);

// Each but the first leaves every query a key, and no query only large negative numbers.
enum class MaskKind { unknown, leaves_keys, causal, hides_nothing };
MaskKind kind_of(Rebuilder& g, Value mask, const Shape& scores);

}  // namespace engine
