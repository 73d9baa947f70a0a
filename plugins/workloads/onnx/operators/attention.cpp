// Attention and rotary positions.
#include <cmath>
#include <format>
#include <limits>

#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

constexpr double hidden_score = -std::numeric_limits<double>::infinity();

class Attention {
 public:
  explicit Attention(Operation& node) : builder_(node.builder) {
    require_rank(node.input(0), 3, 4, "its queries");
    q_ = heads_of(node, 0, "q_num_heads");
    k_ = heads_of(node, 1, "kv_num_heads");
    v_ = heads_of(node, 2, "kv_num_heads");
    if (node.optional_input(4) || node.optional_input(5)) {
      past_ = node.input(4).rank() == 4 ? node.input(4).shape[2] : 0;
      k_ = after_past(node.input(4), k_, "its past_key");
      v_ = after_past(node.input(5), v_, "its past_value");
    }
    if (q_.is_empty() || k_.is_empty() || q_.shape[1] % k_.shape[1] != 0) {
      throw pb::Error(
          std::format("its queries {} and keys {} do not fit: neither may be empty, and "
                      "the keys' heads must divide the queries'",
                      pb::to_string(q_.shape), pb::to_string(k_.shape)));
    }
    require_shape(k_, {q_.shape[0], k_.shape[1], keys(), q_.shape[3]}, "its input K, in heads,");
    require_shape(v_, {q_.shape[0], k_.shape[1], keys(), v_.shape[3]}, "its input V, in heads,");
    scale_ = node.real("scale", 1 / std::sqrt(static_cast<double>(q_.shape[3])));
    read_masks(node);
  }

  Values results(Operation& node) {
    node.ignore("softmax_precision");
    const double cap = node.real("softcap", 0);
    const int64_t stage = node.integer("qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3) {
      throw pb::Error(std::format("its qk_matmul_output_mode must be 0 to 3, not {}", stage));
    }
    const bool causal = node.flag("is_causal");
    // The op aligns a causal mask with the last key, and ONNX with the first that is new.
    const bool is_aligned = keys() - past_ == q_.shape[2];
    const bool is_fused = cap <= 0 && !node.has_output(3);
    if (causal && !(is_aligned && is_fused)) {
      allow_only(apply("less_equal", {key_places(), places_along(builder_, q_.shape, 2) +
                                                        static_cast<double>(past_)}));
    }
    Value y;
    Value scores;
    if (is_fused) {
      y = builder_.op("attention", {q_, k_, v_, bias_ ? hiding(bias_) : allowed_},
                      pb::Spec().set("scale", scale_).set("causal", causal && is_aligned));
    } else {
      const Values stages = stages_of_scores(cap);
      y = product(stages[3], v_);
      scores = stages[stage];
    }
    return {node.input(0).rank() == 3 ? join_heads(y) : y, k_, v_, scores};
  }

 private:
  [[nodiscard]] int64_t keys() const { return k_.shape[2]; }
  [[nodiscard]] Value key_places() const { return progression(builder_, keys()); }

  static Value heads_of(Operation& node, size_t input, const char* count) {
    const Value& x = node.input(input);
    require_rank(x, node.input(0).rank(), node.input(0).rank(), "each of Q, K and V");
    node.ignore(count);
    return x.rank() == 3 ? split_heads(x, node.integer(count)) : x;
  }

  Value after_past(const Value& past, const Value& x, const char* what) const {
    require_shape(past, {x.shape[0], x.shape[1], past_, x.shape[3]}, what);
    return concat({past, x}, 2);
  }

  void read_masks(Operation& node) {
    if (Value mask = builder_.frozen(node.optional_input(3))) {
      const bool selects = mask.kind == Kind::boolean;
      mask = selects ? mask : cast(mask, Kind::real);
      // Keys beyond the end of a short mask are hidden.
      if (mask.rank() > 0 && mask.shape.back() > 1 && mask.shape.back() < keys()) {
        mask = with_border(mask, -1, 0, keys() - mask.shape.back(),
                           builder_.scalar(selects ? 0 : hidden_score, mask.kind));
      }
      const Shape scores{q_.shape[0], q_.shape[1], q_.shape[2], keys()};
      if (broadcast_shapes(mask.shape, scores) != scores) {
        throw pb::Error(std::format("its mask {} does not broadcast to its scores {}",
                                    pb::to_string(mask.shape), pb::to_string(scores)));
      }
      (selects ? allowed_ : bias_) = mask;
    }
    if (const Value lengths = node.optional_input(6)) {
      require_shape(lengths, {q_.shape[0]}, "its nonpad_kv_seqlen");
      allow_only(apply("less", {key_places(), reshape(lengths, {q_.shape[0], 1, 1, 1})}));
    }
  }

  void allow_only(const Value& kept) {
    allowed_ = allowed_ ? apply("logical_and", {allowed_, kept}) : kept;
  }
  [[nodiscard]] Value hiding(const Value& scores) const {
    return allowed_ ? apply("where", {allowed_, scores, builder_.scalar(hidden_score)}) : scores;
  }

  // `a` has the queries' heads, and `b` the keys'.
  [[nodiscard]] Value product(const Value& a, const Value& b) const {
    const int64_t rows = a.shape[1] / b.shape[1] * a.shape[2];
    const Value y =
        builder_.op("matmul", {reshape(a, {a.shape[0], b.shape[1], rows, a.shape[3]}), b});
    return reshape(y, {a.shape[0], a.shape[1], a.shape[2], b.shape[3]});
  }

  // As they are, capped, with the mask, and after the softmax.
  [[nodiscard]] Values stages_of_scores(double cap) const {
    const Value plain = product(q_, transpose(k_, {0, 1, 3, 2})) * scale_;
    const Value capped = cap > 0 ? apply("tanh", {plain / cap}) * cap : plain;
    const Value masked = hiding(bias_ ? capped + bias_ : capped);
    return {plain, capped, masked, builder_.op("softmax", {masked})};
  }

  Builder& builder_;
  Value q_, k_, v_;
  Value bias_;     // added to the scores
  Value allowed_;  // false where a query does not see a key
  int64_t past_ = 0;
  double scale_ = 1;
};

Values rotate_positions(Operation& node) {
  Builder& builder = node.builder;
  const Value& given = node.input(0);
  require_rank(given, 3, 4, "its input");
  node.ignore("num_heads");
  const Value x = given.rank() == 3 ? split_heads(given, node.integer("num_heads")) : given;
  const int64_t asked = node.integer("rotary_embedding_dim", 0);
  const int64_t width = asked == 0 ? x.shape[3] : asked;
  if (width < 2 || width % 2 != 0 || width > x.shape[3]) {
    throw pb::Error(std::format("it cannot rotate {} of each head's {} values", width, x.shape[3]));
  }
  const auto table = [&](size_t input) {
    const Value angles = builder.frozen(node.input(input));
    const Value positions = node.optional_input(3);
    return positions ? builder.op("gather", {angles, positions}) : angles;
  };
  const Value turned = builder.op("rotary", {slice(x, 3, 0, width), table(1), table(2)},
                                  pb::Spec().set("interleaved", node.flag("interleaved")));
  const Value y = concat({turned, slice(x, 3, width, x.shape[3])}, 3);
  return {given.rank() == 3 ? join_heads(y) : y};
}

Operators attention_operators() {
  return {{"Attention", [](Operation& node) { return Attention(node).results(node); }},
          {"RotaryEmbedding", rotate_positions}};
}

const Registration attention_registration(attention_operators);

}  // namespace
}  // namespace onnx_model
