// Attention that is spelled out as two products with a softmax between them.
#include <algorithm>
#include <limits>

#include "plugins/backends/ops/attention_meaning.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/attention_masks.hpp"
#include "plugins/backends/passes/rules.hpp"

namespace engine {
namespace {

constexpr int most_score_changes = 8;

bool has_same_matrices(const Shape& a, const Shape& b) {
  return a.size() > 1 && b.size() > 1 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

// Whether it is a reshape that leaves each row as it is.
bool regroups_rows(Rebuilder& g, Value value) {
  return g.is(value, "reshape") && g.rank(value) > 0 && g.rank(g.input(value, 0)) > 0 &&
         g.shape(value).back() == g.shape(g.input(value, 0)).back();
}

// Each way to read a node as a change to scores, with the scores that it changes.
std::vector<std::pair<Value, ScoreChange>> readings_of(Rebuilder& g, Value value) {
  using enum Function;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Shape& shape = g.shape(value);
  if (regroups_rows(g, value)) {
    return {{g.input(value, 0), {shape}}};
  }
  if (const auto scaled = g.scaling(value); scaled && scaled->second > 0) {
    return {{scaled->first, {shape, scaled->second}}};
  }
  std::vector<std::pair<Value, ScoreChange>> readings;
  for (size_t side = 0; side < 2 && g.function(value) == add; ++side) {
    const Value mask = g.input(value, 1 - side);
    Value kept;
    if (g.of(where, {bind(kept), g.exactly(0), g.exactly(-infinity)})(g.unbroadcast(mask))) {
      readings.push_back({g.input(value, side), {shape, 1, kept, -infinity}});
    } else if (is_real(g.type(mask))) {
      readings.push_back({g.input(value, side), {shape, 1, mask}});
    }
  }
  for (size_t side = 1; side < 3 && g.function(value) == where; ++side) {
    if (const std::optional<double> fill = g.number(g.input(value, 3 - side))) {
      readings.push_back({g.input(value, side), {shape, 1, g.input(value, 0), fill, side == 2}});
    }
  }
  return readings;
}

// The product that the scores come from, with nothing else reading them on the way.
Value product_behind(Rebuilder& g, Value scores, std::vector<ScoreChange>& changes, int levels) {
  if (levels < 0 || !g.is_read_once(scores)) {
    return {};
  }
  if (g.is(scores, "matmul")) {
    return g.rank(g.input(scores, 1)) > 2 ? scores : Value{};
  }
  for (const auto& [before, change] : readings_of(g, scores)) {
    const bool has_all = g.count(before) == g.count(scores);
    if (const Value product = has_all ? product_behind(g, before, changes, levels - 1) : Value{}) {
      changes.push_back(change);
      return product;
    }
  }
  return {};
}

// Takes the attributes of a dropout on the way. PyTorch replaces the NaN of a query with no key by
// 0, which is what attention gives it.
Value softmax_behind(Rebuilder& g, Value value, Attributes& dropout) {
  using enum Function;
  int64_t own_readers = 1;
  for (int i = 0; i < most_score_changes && g.readers(value) == own_readers; ++i) {
    Value before;
    own_readers = 1;
    if (g.is(value, "softmax")) {
      return value;
    }
    if (g.of(where, {g.of(is_nan, {bind(before)}), g.exactly(0), same(before)})(value)) {
      own_readers = 2;
    } else if (g.is(value, "dropout") && dropout.all().empty()) {
      dropout = g[value].attributes;
      before = g.input(value, 0);
    } else if (regroups_rows(g, value)) {
      before = g.input(value, 0);
    }
    if (!before || g.count(before) != g.count(value)) {
      break;
    }
    value = before;
  }
  return {};
}

// Moves a factor of the queries or the keys into the scale.
Value unscaled(Rebuilder& g, Value value, double& scale) {
  const Views views = g.views_of(value);
  const auto scaled = g.scaling(views.base);
  if (!scaled) {
    return value;
  }
  scale *= scaled->second;
  return g.replay(views, scaled->first);
}

// Swaps the last two axes where that undoes a transpose, so that no copy is left.
Value untransposed(Rebuilder& g, Value value) {
  Shape shape = g.shape(value);
  if (g.is(value, "reshape") && has_same_matrices(shape, g.shape(g.input(value, 0)))) {
    value = g.input(value, 0);
  }
  std::swap(shape[shape.size() - 2], shape.back());
  return reshape(g, swap_axes(g, value, g.rank(value) - 2, g.rank(value) - 1), shape);
}

// With three axes the heads are part of the batch, but a mask or the queries' source may tell them.
int64_t head_count(Rebuilder& g, Value product, const std::vector<ScoreChange>& changes, Value q) {
  std::vector<Shape> shapes;
  for (const ScoreChange& change : changes) {
    if (change.mask) {
      shapes.push_back(change.scores);
    }
  }
  shapes.push_back(g.shape(product));
  if (g.is(q, "reshape") && has_same_matrices(g.shape(q), g.shape(g.input(q, 0)))) {
    shapes.push_back(g.shape(g.input(q, 0)));
  }
  const auto found = std::ranges::find_if(shapes, [](const Shape& s) { return s.size() > 3; });
  return found != shapes.end() ? (*found)[found->size() - 3] : 1;
}

// An operand of a product as [batch, heads, tokens, width].
Value by_heads(Rebuilder& g, Value value, Value product, Shape scores) {
  Shape whole = g.shape(product);
  std::copy(g.shape(value).end() - 2, g.shape(value).end(), whole.end() - 2);
  std::copy(whole.end() - 2, whole.end(), scores.end() - 2);
  return reshape(g, broadcast(g, value, whole), scores);
}

// Keys or values before each head was repeated for a group of query heads.
Value unrepeated(Rebuilder& g, Value value) {
  Shape shape = g.shape(value);
  const Value repeated = g.is(value, "reshape") ? g.input(value, 0) : value;
  if (!g.is(repeated, "broadcast") || g.rank(repeated) < 4 || g.shape(repeated)[0] != shape[0] ||
      !has_same_matrices(g.shape(repeated), shape)) {
    return value;
  }
  Shape once = g.shape(repeated);
  shape[1] /= std::exchange(once[once.size() - 3], 1);
  const Value source = g.input(repeated, 0);
  const bool fits =
      g.count(source) == pb::element_count(once) && broadcast_shapes(g.shape(source), once) == once;
  return fits ? reshape(g, source, shape) : value;
}

// Shares repeated heads, and does without a constant mask that it can.
Node simplified(Rebuilder& g, Node node) {
  Values& inputs = node.inputs;
  const Value k = unrepeated(g, inputs[attention_input::k]);
  const Value v = unrepeated(g, inputs[attention_input::v]);
  if (g.shape(k)[1] == g.shape(v)[1]) {
    inputs[attention_input::k] = k;
    inputs[attention_input::v] = v;
  }
  Value& mask = inputs[attention_input::mask];
  Shape scores = node.results[0].shape;
  scores.back() = g.shape(k)[2];
  const MaskKind kind = mask ? kind_of(g, mask, scores) : MaskKind::unknown;
  if (kind == MaskKind::causal) {
    node.attributes.set("causal", true);
  }
  mask = kind == MaskKind::causal || kind == MaskKind::hides_nothing ? Value{} : mask;
  node.attributes.set("mask_selects", mask && !is_real(g.type(mask)));
  return node;
}

}  // namespace

Value recognize_attention(Rebuilder& g, Value root) {
  if (!g.is(root, "matmul") || g.rank(g.input(root, 1)) < 3) {
    return {};
  }
  const Value weights = g.input(root, 0);
  Attributes attributes;
  std::vector<ScoreChange> changes;
  const Value softmax = softmax_behind(g, weights, attributes);
  const Value product =
      softmax ? product_behind(g, g.input(softmax, 0), changes, most_score_changes) : Value{};
  const Shape& y = g.shape(root);
  if (!product || !has_same_matrices(g.shape(product), g.shape(weights)) ||
      g.count(root) / y.back() != g.shape(softmax)[0]) {
    return {};
  }
  g.layer = g[softmax].layer;
  double scale = 1;
  Value q = unscaled(g, g.input(product, 0), scale);
  const Value k = unscaled(g, untransposed(g, unscaled(g, g.input(product, 1), scale)), scale);
  Shape scores{1, head_count(g, product, changes, q), y[y.size() - 2], g.shape(softmax)[1]};
  scores[0] = g.count(product) / pb::element_count(scores);
  const std::optional<AttentionMask> joined = join_changes(g, changes, scores);
  if (!joined || pb::element_count(scores) != g.count(product) ||
      !std::isnormal(static_cast<float>(scale * joined->scale))) {
    return {};
  }
  q = by_heads(g, q, product, scores);
  q = joined->query_factor ? apply(g, Function::multiply, {q, joined->query_factor}) : q;
  const auto of_queries = [&](int64_t width) {
    return Shape{scores[0], scores[1], scores[2], width};
  };
  const Node node{&op_named("attention"),
                  g.layer,
                  g.pass,
                  attributes.set("causal", false).set("scale", scale * joined->scale),
                  {q,
                   by_heads(g, k, product, scores),
                   by_heads(g, g.input(root, 1), root, scores),
                   joined->mask,
                   {}},
                  {{of_queries(y.back()), g.formats.compute},
                   g.training ? ValueType{of_queries(1), g.formats.exact} : ValueType{}}};
  return reshape(g, g.append(simplified(g, node)), y);
}

Value simplify_attention(Rebuilder& g, Value root) {
  if (!g.is(root, "attention") || g.input(root, attention_input::key_count)) {
    return {};
  }
  Node node = simplified(g, g[root]);
  return node.inputs != g[root].inputs ? g.append(std::move(node)) : Value{};
}

}  // namespace engine
