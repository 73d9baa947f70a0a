// Scaled dot-product attention, on [batch, heads, tokens, width].
#include <cmath>
#include <limits>
#include <numeric>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/matmul.hpp"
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
  const Value mask = definition.input(3);
  const Shape scores{q[0], q[1], q[2], k[2]};
  if (mask && broadcast_shapes(definition.shape(mask), scores) != scores) {
    throw refusal("mask", definition.shape(mask), "scores", scores, "it must broadcast to them");
  }
  constexpr double largest = std::numeric_limits<float>::max();
  const double usual_scale = 1 / std::sqrt(static_cast<double>(q[3]));
  return definition.add("attention",
                        {definition.input(0), definition.input(1), definition.input(2), mask},
                        Attributes()
                            .set("causal", definition.boolean("causal", false))
                            .set("scale", definition.real("scale", usual_scale, -largest, largest)),
                        {{{q[0], q[1], q[2], v[3]}, definition.formats.compute}});
}

Value positions_from(Builder& builder, int64_t first, Shape shape) {
  std::vector<double> positions(pb::element_count(shape));
  std::iota(positions.begin(), positions.end(), static_cast<double>(first));
  return constant(builder, std::move(shape), std::move(positions));
}

// The query heads that share a key head get an axis of their own, over which that one is broadcast.
Values expand_attention(Builder& builder, const Node& node) {
  using enum Function;
  const Shape q = builder.shape(node.inputs[0]);
  const Shape k = builder.shape(node.inputs[1]);
  const auto grouped = [&](Value x) {
    const Shape& shape = builder.shape(x);
    return q[1] == k[1]
               ? x
               : reshape(builder, x, {shape[0], k[1], shape[1] / k[1], shape[2], shape[3]});
  };
  const Value products =
      matmul(builder, grouped(node.inputs[0]), grouped(swap_axes(builder, node.inputs[1], 2, 3)));
  Value scores = apply(builder, multiply,
                       {reshape(builder, products, {q[0], q[1], q[2], k[2]}),
                        scalar(builder, node.attributes.real("scale"))});
  const Value hidden = scalar(builder, -std::numeric_limits<double>::infinity());
  if (const Value mask = node.inputs[3]) {
    scores = is_real(builder.type(mask)) ? apply(builder, add, {scores, mask})
                                         : apply(builder, where, {mask, scores, hidden});
  }
  if (node.attributes.boolean("causal") && q[2] > 1) {
    const Value seen = apply(
        builder, less_equal,
        {positions_from(builder, 0, {k[2]}), positions_from(builder, k[2] - q[2], {q[2], 1})});
    scores = apply(builder, where, {seen, scores, hidden});
  }
  const Value mixed = matmul(builder, grouped(softmax(builder, scores)), grouped(node.inputs[2]));
  return {reshape(builder, mixed, node.results[0].shape)};
}

// Both products in full, also under a mask.
double attention_macs(const Call& call) {
  const Tensor& q = call.inputs[0];
  const Tensor& k = call.inputs[1];
  return static_cast<double>(q.count() + call.results[0].count()) * static_cast<double>(k.shape[2]);
}

Op attention_op() {
  return {.name = "attention",
          .define = define_attention,
          .expand = expand_attention,
          .macs = attention_macs};
}

const Registration attention_registration(attention_op);

}  // namespace
}  // namespace engine
