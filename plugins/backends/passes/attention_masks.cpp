// Masks that look alike differ in a query whose keys are all hidden. Minus infinity gives it 0, and
// a finite number in place of its scores gives it the mean of the values.
#include "plugins/backends/passes/attention_masks.hpp"

#include <algorithm>
#include <limits>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

constexpr double no_score = -std::numeric_limits<double>::infinity();
// Beside any other key, one with this score has no weight. It is the least that exports use.
constexpr double hiding_score = -1e4;
// Adding any score to this changes nothing, so it may be added in place of replacing the score.
constexpr double absorbing_score = -1e30;
// The backward pass keeps one logarithm for each query, which a larger offset would round too much.
constexpr double largest_row_offset = 32;

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// A mask of the scores in one shape, for the same scores with four axes.
Value with_four_axes(Rebuilder& g, Value mask, const Shape& given, const Shape& scores) {
  mask = g.unbroadcast(mask);
  Shape own = with_rank(g.shape(mask), given.size());
  const bool has_heads = given.size() > 2 && given[given.size() - 3] == scores[1];
  const auto outer = static_cast<int64_t>(given.size()) - (has_heads ? 3 : 2);
  Shape wanted{1, has_heads ? own[outer] : 1, own[own.size() - 2], own.back()};
  if (pb::element_count(wanted) < g.count(mask)) {
    std::copy_n(given.begin(), outer, own.begin());
    mask = g.count(mask) < pb::element_count(own) ? broadcast(g, mask, own) : mask;
    std::copy_n(scores.begin(), has_heads ? 1 : 2, wanted.begin());
  }
  return reshape(g, mask, wanted);
}

// The booleans that say which scores a change with a fill keeps.
Value kept_by(Rebuilder& g, const ScoreChange& change, const Shape& scores) {
  const Value mask = with_four_axes(g, change.mask, change.scores, scores);
  if (!change.fills_where_true && g.type(mask) == pb::uint8) {
    return mask;
  }
  return apply(g, change.fills_where_true ? Function::equal : Function::not_equal,
               {mask, scalar(g, 0)});
}

std::optional<AttentionMask> as_selection(Rebuilder& g, Value kept, double fill,
                                          const Shape& scores) {
  using enum Function;
  if (fill == no_score || (fill <= hiding_score && kind_of(g, kept, scores) != MaskKind::unknown)) {
    return AttentionMask{.mask = kept};
  }
  if (fill <= absorbing_score && !g.training) {
    return AttentionMask{.mask = apply(g, where, {kept, scalar(g, 0), scalar(g, fill)})};
  }
  if (!(fill <= hiding_score)) {
    return std::nullopt;
  }
  // A query of zeros that sees all keys has equal scores, and passes no gradient back.
  const Value has_key = engine::maximum(g, kept, {3});
  return AttentionMask{
      .mask = apply(g, logical_or, {kept, apply(g, equal, {has_key, scalar(g, 0)})}),
      .query_factor = has_key};
}

std::optional<AttentionMask> as_addend(Rebuilder& g, const std::vector<ScoreChange>& changes,
                                       const Shape& scores) {
  using enum Function;
  Value sum;
  for (const ScoreChange& change : changes) {
    if (change.fill && !(*change.fill <= absorbing_score)) {
      return std::nullopt;
    }
    if (change.fill) {
      sum = apply(g, where,
                  {kept_by(g, change, scores), sum ? sum : scalar(g, 0), scalar(g, *change.fill)});
    } else if (change.mask) {
      const Value term = with_four_axes(g, change.mask, change.scores, scores);
      sum = sum ? apply(g, add, {sum, term}) : term;
    } else if (sum && change.factor != 1) {
      sum = apply(g, multiply, {sum, scalar(g, change.factor)});
    }
  }
  if (g.training && sum && kind_of(g, sum, scores) == MaskKind::unknown) {
    return std::nullopt;
  }
  return AttentionMask{.mask = sum};
}

}  // namespace

std::optional<AttentionMask> join_changes(Rebuilder& g, const std::vector<ScoreChange>& changes,
                                          const Shape& scores) {
  double scale = 1;
  double fill = 0;
  std::vector<const ScoreChange*> masks;
  for (const ScoreChange& change : changes) {
    scale *= change.factor;
    fill = change.fill.value_or(fill * change.factor);
    if (!change.mask) {
      continue;
    }
    if (change.scores.size() < 2 ||
        !std::equal(scores.end() - 2, scores.end(), change.scores.end() - 2)) {
      return std::nullopt;
    }
    masks.push_back(&change);
  }
  std::optional<AttentionMask> joined =
      masks.size() == 1 && masks[0]->fill
          ? as_selection(g, kept_by(g, *masks[0], scores), fill, scores)
          : as_addend(g, changes, scores);
  if (joined) {
    joined->scale = scale;
  }
  return joined;
}

MaskKind kind_of(Rebuilder& g, Value mask, const Shape& scores) {
  mask = g.unbroadcast(mask);
  const std::vector<double>* values = g.elements(mask);
  if (values == nullptr) {
    return MaskKind::unknown;
  }
  const bool selects = !is_real(g.type(mask));
  const Shape shape = with_rank(g.shape(mask), 4);
  bool hides_nothing = true;
  bool causal = shape[2] == scores[2] && shape[3] == scores[3];
  for (int64_t row = 0; row < g.count(mask) / shape[3]; ++row) {
    const int64_t last_seen = row % shape[2] + shape[3] - shape[2];
    double largest = no_score;
    for (int64_t key = 0; key < shape[3]; ++key) {
      const double value = (*values)[row * shape[3] + key];
      const double added = selects ? (value != 0 ? 0 : no_score) : value;
      hides_nothing = hides_nothing && added == 0;
      causal = causal && (key <= last_seen ? added == 0 : added <= hiding_score);
      largest = std::max(largest, added);
    }
    if (std::abs(largest) > largest_row_offset) {
      return MaskKind::unknown;
    }
  }
  return hides_nothing ? MaskKind::hides_nothing
                       : (causal ? MaskKind::causal : MaskKind::leaves_keys);
}

}  // namespace engine
