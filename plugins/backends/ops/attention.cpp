#include "plugins/backends/ops/attention.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "plugins/backends/ops/attention_meaning.hpp"
#include "plugins/backends/ops/dropout.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/generation.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/softmax.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Values define_attention(Definition& definition) {
  definition.expect_inputs(3, 4);
  const Shape q = definition.shape(definition.input(0));
  const Shape k = definition.shape(definition.input(1));
  const Shape v = definition.shape(definition.input(2));
  const auto refusal = [](const char* first, const Shape& a, const char* second, const Shape& b,
                          const char* rule) {
    return pb::Error(std::string("its ") + first + " " + pb::to_string(a) + " and its " + second +
                     " " + pb::to_string(b) + " do not fit: " + rule);
  };
  if (q.size() != 4 || k.size() != 4 || q[0] != k[0] || q[1] % k[1] != 0 || q[3] != k[3]) {
    throw refusal("queries", q, "keys", k,
                  "both are [batch, heads, tokens, width] of one batch and width, and the keys' "
                  "heads divide the queries'");
  }
  if (v.size() != 4 || !std::equal(k.begin(), k.end() - 1, v.begin())) {
    throw refusal("keys", k, "values", v, "they may differ only in their width");
  }
  Value mask = definition.input(3);
  const Shape scores{q[0], q[1], q[2], k[2]};
  if (mask && broadcast_shapes(definition.shape(mask), scores) != scores) {
    throw refusal("mask", definition.shape(mask), "scores", scores, "it must broadcast to them");
  }
  if (mask && definition.type(mask) == pb::int64) {
    mask = apply(definition, Function::not_equal, {mask, scalar(definition, 0)});
  }
  constexpr double largest = std::numeric_limits<float>::max();
  const double usual_scale = 1 / std::sqrt(static_cast<double>(q[3]));
  Attributes attributes = read_dropout(definition, "dropout", 0, scores);
  attributes.set("causal", definition.boolean("causal", false))
      .set("scale", definition.real("scale", usual_scale, -largest, largest));
  const Values inputs = cached_operands(
      definition, {definition.input(0), definition.input(1), definition.input(2), mask},
      attributes);
  mask = inputs[attention_input::mask];
  attributes.set("mask_selects", mask && !is_real(definition.type(mask)));
  return {definition.add("attention", inputs, attributes,
                         {{{q[0], q[1], q[2], v[3]}, definition.formats.compute},
                          {{q[0], q[1], q[2], 1}, definition.formats.exact}})[0]};
}

// The two ops as other ops. The query heads that share a key head get an axis of their own, over
// which that one is broadcast.
class AttentionExpansion {
 public:
  AttentionExpansion(Builder& builder, Values inputs, Attributes attributes)
      : builder_(builder),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)),
        q_(builder.shape(inputs_[attention_input::q])),
        k_(builder.shape(inputs_[attention_input::k])) {}

  Values forward(bool with_log_sums) {
    const Value all = scores();
    const Value kept = dropout(builder_, softmax(builder_, all), attributes_);
    return {product(kept, inputs_[attention_input::v]),
            with_log_sums ? log_denominator(builder_, all) : Value{}};
  }

  // The gradients of q, k, v and the scores.
  Values backward() {
    using enum Function;
    const Value dy = inputs_[attention_input::dy];
    const Value probabilities =
        of(exp, {of(subtract, {scores(), inputs_[attention_input::log_sums]})});
    const Value own =
        dropout(builder_, product(dy, flipped(inputs_[attention_input::v])), attributes_);
    const Value average = sum(builder_, of(multiply, {dy, inputs_[attention_input::y]}), {3});
    const Value of_scores = of(multiply, {probabilities, of(subtract, {own, average})});
    const Value of_products = scaled(of_scores);
    return {product(of_products, inputs_[attention_input::k]),
            over_group(of_products, inputs_[attention_input::q]),
            over_group(dropout(builder_, probabilities, attributes_), dy), of_scores};
  }

 private:
  Value of(Function function, const Values& arguments) {
    return apply(builder_, function, arguments);
  }
  Value flipped(Value x) { return swap_axes(builder_, x, 2, 3); }
  Value scaled(Value x) {
    return of(Function::multiply, {x, scalar(builder_, attributes_.real("scale"))});
  }

  // `a` has the queries' heads, and `b` the keys'.
  Value product(Value a, Value b) {
    const auto grouped = [&](Value x) {
      const Shape& shape = builder_.shape(x);
      return q_[1] == k_[1]
                 ? x
                 : reshape(builder_, x, {shape[0], k_[1], shape[1] / k_[1], shape[2], shape[3]});
    };
    const Value left = grouped(a);
    return reshape(builder_, matmul(builder_, left, grouped(b)),
                   {q_[0], q_[1], q_[2], builder_.shape(b)[3]});
  }

  // a^T b, summed over the query heads of each key head.
  Value over_group(Value a, Value b) {
    const auto stacked = [&](Value x) {
      return reshape(builder_, x, {k_[0], k_[1], q_[1] / k_[1] * q_[2], builder_.shape(x)[3]});
    };
    const Value left = flipped(stacked(a));
    return matmul(builder_, left, stacked(b));
  }

  Value counting_from(int64_t first, Shape shape, PbType type) {
    std::vector<double> values(pb::element_count(shape));
    std::iota(values.begin(), values.end(), static_cast<double>(first));
    return constant(builder_, std::move(shape), std::move(values), type);
  }

  // Absent if each query sees every key.
  Value keys_seen() {
    const Value count = inputs_[attention_input::key_count];
    if (!attributes_.boolean("causal") || q_[2] == 1) {
      return count;
    }
    return count ? of(Function::add, {count, counting_from(1 - q_[2], {q_[2], 1}, pb::int64)})
                 : counting_from(k_[2] + 1 - q_[2], {q_[2], 1}, builder_.formats.exact);
  }

  Value scores() {
    using enum Function;
    Value all = scaled(product(inputs_[attention_input::q], flipped(inputs_[attention_input::k])));
    const Value hidden = scalar(builder_, -std::numeric_limits<double>::infinity());
    if (const Value mask = inputs_[attention_input::mask]) {
      all = attributes_.boolean("mask_selects") ? of(where, {mask, all, hidden})
                                                : of(add, {all, mask});
    }
    if (const Value limits = keys_seen()) {
      const Value positions = counting_from(0, {k_[2]}, builder_.type(limits));
      all = of(where, {of(less, {positions, limits}), all, hidden});
    }
    return all;
  }

  Builder& builder_;
  Values inputs_;
  Attributes attributes_;
  Shape q_;
  Shape k_;
};

Values expand_attention(Builder& builder, const Node& node) {
  return AttentionExpansion(builder, node.inputs, node.attributes)
      .forward(static_cast<bool>(node.results[1]));
}

Values expand_attention_gradient(Builder& builder, const Node& node) {
  Values gradients = AttentionExpansion(builder, node.inputs, node.attributes).backward();
  gradients.pop_back();
  return gradients;
}

void attention_backward(Backward& back) {
  Values inputs = back.node().inputs;
  inputs.insert(inputs.end(), {back.result(0), back.result(1), back.gradient()});
  Values gradients;
  if (back.wants(attention_input::mask)) {
    gradients = AttentionExpansion(back, inputs, back.node().attributes).backward();
    gradients.back() =
        sum_to_shape(back, gradients.back(), back.shape(inputs[attention_input::mask]));
    const std::string note =
        "no kernel gives the gradient of a trained mask, so the backward pass of attention with "
        "one ran as its expansion into other ops";
    if (std::ranges::count(back.graph.notes, note) == 0) {
      back.graph.notes.push_back(note);
    }
  } else {
    const auto like = [&](size_t input) {
      return ValueType{back.shape(inputs[input]), back.formats.compute};
    };
    gradients =
        back.add("attention_gradient", inputs, back.node().attributes, {like(0), like(1), like(2)});
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    back.give(i, gradients[i]);
  }
}

// Those that both ops have.
Tensors place_attention_inputs(Placement& to) {
  Tensors inputs{to.contiguous_rows(attention_input::q), to.contiguous_rows(attention_input::k),
                 to.contiguous_rows(attention_input::v)};
  Shape scores = inputs[attention_input::q].shape;
  scores.back() = inputs[attention_input::k].shape[2];
  const PbType type = to.node().attributes.boolean("mask_selects") ? pb::uint8 : to.formats.exact;
  inputs.push_back(to.view(attention_input::mask, type).broadcast_to(scores));
  inputs.push_back(to.view(attention_input::key_count));
  return inputs;
}

Tensor with_tokens_outside_heads(Placement& to, size_t result) {
  return to.result(result, {0, 2, 1, 3});
}

void place_attention(Placement& to) {
  const Tensors inputs = place_attention_inputs(to);
  to.emit(inputs, {with_tokens_outside_heads(to, 0), to.result(1)});
}

void place_attention_gradient(Placement& to) {
  Tensors inputs = place_attention_inputs(to);
  inputs.insert(inputs.end(), {to.contiguous_rows(attention_input::y),
                               to.dense(attention_input::log_sums, to.formats.exact),
                               to.contiguous_rows(attention_input::dy)});
  to.emit(inputs, {with_tokens_outside_heads(to, 0), with_tokens_outside_heads(to, 1),
                   with_tokens_outside_heads(to, 2)});
}

// Decoding fills its cache as it goes.
double mean_keys(const Call& call) {
  return call.attributes.has("mean_keys")
             ? call.attributes.real("mean_keys")
             : static_cast<double>(call.inputs[attention_input::k].shape[2]);
}

// Both products in full, also under a mask.
double attention_macs(const Call& call) {
  const Shape& q = call.inputs[attention_input::q].shape;
  const int64_t widths = q[3] + call.inputs[attention_input::v].shape[3];
  return static_cast<double>(q[0] * q[1] * q[2]) * static_cast<double>(widths) * mean_keys(call);
}

double attention_bytes(const Call& call) {
  const Tensor& k = call.inputs[attention_input::k];
  const double unread = 1 - mean_keys(call) / static_cast<double>(k.shape[2]);
  double bytes = -unread * static_cast<double>(k.bytes() + call.inputs[attention_input::v].bytes());
  for (const Tensor& operand : call.operands()) {
    bytes += static_cast<double>(operand.bytes());
  }
  return bytes;
}

std::vector<Op> attention_ops() {
  return {
      {.name = "attention",
       .define = define_attention,
       .meaning = attention_meaning,
       .expand = expand_attention,
       .backward = attention_backward,
       .for_inference = [](Node& node) { node.attributes = without_dropout(node.attributes); },
       .macs = attention_macs,
       .bytes = attention_bytes,
       .place = place_attention,
       .first_optional_result = 1,
       .result_names = {"the result", "the logarithm of the softmax's sum"},
       .samples = attention_samples,
       .ranges = attention_ranges},
      {.name = "attention_gradient",
       .meaning = attention_gradient_meaning,
       .expand = expand_attention_gradient,
       // Computing the scores again is the kernel's choice, and does not count.
       .macs = [](const Call& call) { return 2 * attention_macs(call); },
       .place = place_attention_gradient,
       .result_names = {"the queries' gradient", "the keys' gradient", "the values' gradient"},
       .samples = attention_samples,
       .ranges = attention_ranges},
  };
}

const Registration attention_registration(attention_ops);

Attention attention_of(const Call& call, const Tensor& y, const Tensor& log_sums) {
  return {call.attributes.real("scale"),
          call.attributes.boolean("causal"),
          AttentionDropout::of(call.attributes),
          call.inputs[attention_input::q],
          call.inputs[attention_input::k],
          call.inputs[attention_input::v],
          call.inputs[attention_input::mask],
          call.inputs[attention_input::key_count],
          y,
          log_sums};
}

}  // namespace

AttentionDropout AttentionDropout::of(const Attributes& attributes) {
  if (!attributes.has("rate")) {
    return {};
  }
  return {static_cast<float>(attributes.real("rate")), dropout_random(attributes),
          attributes.integer("first_index")};
}

Attention Attention::of(const Call& call) {
  return attention_of(call, call.results[0], call.results[1]);
}

AttentionBackward AttentionBackward::of(const Call& call) {
  const Tensors& in = call.inputs;
  return {attention_of(call, in[attention_input::y], in[attention_input::log_sums]),
          in[attention_input::dy], call.results[0], call.results[1], call.results[2]};
}

}  // namespace engine
