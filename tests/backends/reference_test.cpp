// The reference against values worked by hand, which fix what each op means.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;
using pb::Graph;
using pb::Node;
using pb::Spec;

namespace {

std::vector<float> forward(const pb::Shape& shape, const std::vector<double>& input,
                           const Body& body, const Tensors& weights = {}) {
  Backend reference("reference");
  Session session(reference,
                  {{{"input", pb::float32, shape}},
                   [&](Graph& g) { g.output("y", body(g, g.input("input"))); },
                   1},
                  {.phase = PB_PHASE_INFER});
  session.set_field(0, input);
  for (const auto& [name, values] : weights) {
    session.write(name, values);
  }
  return session.infer().at("y");
}

bool near(const std::vector<float>& actual, const std::vector<float>& expected) {
  return relative_error(actual, expected) < 1e-6;
}

// The loss of a prediction of (1, -2), and its gradient.
std::vector<float> loss_of(const std::string& op, const pb::Field& field,
                           const std::vector<double>& target) {
  Backend reference("reference");
  Session session(reference, {{{"input", pb::float32, {1}}, field},
                              [&](Graph& g) {
                                const Node y = g.dense(g.input("input"), 2, Spec("fc").no_bias());
                                g.minimize(g.op(op, {y, g.input("target")}));
                              },
                              1});
  session.set_field(0, {1});
  session.set_field(1, target);
  session.write("fc.weight", {1, -2});
  const auto loss = static_cast<float>(session.train());
  const std::vector<float> gradient = session.gradients().at("fc.weight");
  return {loss, gradient[0], gradient[1]};
}

}  // namespace

TEST_CASE("a convolution does not flip its filter and pads an even one more on the right") {
  const Body conv = [](Graph& g, Node x) { return g.conv(x, 1, {4}, Spec("c").same_padding()); };
  CHECK(
      near(forward({1, 3}, {1, 2, 3}, conv, {{"c.weight", {1, 10, 100, 1000}}, {"c.bias", {0.5}}}),
           {3210.5, 321.5, 32.5}));
}

TEST_CASE("a filter is outputs by inputs by rows by columns in either layout") {
  const Body conv = [](Graph& g, Node x) { return g.conv(x, 2, {1, 2}, Spec("c").no_bias()); };
  CHECK(near(forward({2, 1, 2}, {1, 2, 3, 4}, conv, {{"c.weight", {1, 10, 100, 1000, 0, 1, 0, 0}}}),
             {4321, 2}));
}

TEST_CASE("flatten and dense read channels first") {
  CHECK(near(forward({2, 1, 2}, {1, 2, 3, 4}, [](Graph& g, Node x) { return g.flatten(x); }),
             {1, 2, 3, 4}));
  const Body dense = [](Graph& g, Node x) { return g.dense(x, 1, Spec("fc").no_bias()); };
  CHECK(near(forward({2, 1, 2}, {1, 2, 3, 4}, dense, {{"fc.weight", {1, 10, 100, 1000}}}), {4321}));
}

TEST_CASE("pools round as PyTorch does") {
  const auto pool = [](const char* op, int64_t window, const Spec& spec, int64_t length) {
    std::vector<double> input{-1, -2, -3, -4, -5, -6};
    input.resize(length);
    return forward({1, length}, input, [&](Graph& g, Node x) {
      return g.op(op, {x}, Spec(spec).set("window", pb::Shape{window}));
    });
  };
  CHECK(near(pool("max_pool", 2, {}, 5), {-1, -3}));
  CHECK(near(pool("max_pool", 2, Spec().round_up(), 5), {-1, -3, -5}));
  // A fourth window would start in the padding.
  CHECK(near(pool("max_pool", 2, Spec().padding({1}).round_up(), 5), {-1, -2, -4}));
  CHECK(near(pool("average_pool", 2, Spec().round_up(), 5), {-1.5, -3.5, -5}));
  // Padding counts towards the divisor, and the overhang does not.
  CHECK(near(pool("average_pool", 3, Spec().stride({2}).padding({1}).round_up(), 6),
             {-1, -3, -5, -3}));
}

TEST_CASE("activations give their published values") {
  const auto curve = [](const char* op) {
    return forward({3}, {-1, 0.5, 7}, [op](Graph& g, Node x) { return g.op(op, {x}); });
  };
  CHECK(near(curve("relu"), {0, 0.5, 7}));
  CHECK(near(curve("relu6"), {0, 0.5, 6}));
  CHECK(near(curve("leaky_relu"), {-0.01F, 0.5, 7}));
  CHECK(near(curve("elu"), {-0.6321206F, 0.5, 7}));
  CHECK(near(curve("selu"), {-1.1113307F, 0.5253505F, 7.354907F}));
  CHECK(near(curve("sigmoid"), {0.2689414F, 0.6224593F, 0.9990889F}));
  CHECK(near(curve("tanh"), {-0.7615942F, 0.4621172F, 0.9999983F}));
}

TEST_CASE("the last query of causal attention sees all keys, and one that sees none gives zero") {
  // With queries of 0, each result is the mean of the values that it sees.
  const auto attend = [](int64_t queries) {
    return forward({1, 3, 1}, {1, 2, 6}, [=](Graph& g, Node x) {
      return g.attention(g.constant({1, 1, queries, 1}, {0}), x, x, Spec().causal());
    });
  };
  CHECK(near(attend(3), {1, 1.5, 3}));
  CHECK(near(attend(2), {1.5, 3}));
  CHECK(near(attend(4), {0, 1, 1.5, 3}));
}

TEST_CASE("neighbouring query heads share a key head") {
  CHECK(near(
      forward({2, 1, 1}, {3, 5},
              [](Graph& g, Node x) { return g.attention(g.constant({1, 4, 1, 1}, {1}), x, x); }),
      {3, 3, 5, 5}));
}

TEST_CASE("rotary positions turn halves, or neighbours") {
  // At position 1 the first pair turns by 1, and the second by 1 / sqrt(theta).
  const auto turned = [](bool interleaved) {
    return forward({1, 4}, {1, 0, 0, 2}, [=](Graph& g, Node x) {
      return g.rotary(
          x, Spec().set("theta", 4.0).set("first_position", 1).set("interleaved", interleaved));
    });
  };
  CHECK(near(turned(false), {0.5403023F, -0.9588511F, 0.841471F, 1.7551651F}));
  CHECK(near(turned(true), {0.5403023F, 0.841471F, -0.9588511F, 1.7551651F}));
}

TEST_CASE("is_nan finds a NaN, and where lets none through from the side that it leaves") {
  CHECK(near(forward({3}, {-1, 4, 0},
                     [](Graph& g, Node x) {
                       const Node root = g.sqrt(x);
                       return g.where(g.is_nan(root), g.scalar(7), root);
                     }),
             {7, 2, 0}));
}

TEST_CASE("a loss whose labels are all ignored is zero, and so is its gradient") {
  Backend reference("reference");
  Session session(
      reference, {{pb::labels("target", 3)}, [](Graph& g) {
                    g.minimize(g.softmax_cross_entropy(g.parameter({3, 3}, "logits"),
                                                       g.input("target"), Spec().ignored_label(1)));
                  }});
  session.set_field(0, {1, 1, 1});
  CHECK(session.train() == 0);
  CHECK(session.gradients().at("logits") == std::vector<float>(9));
  session.set_field(0, {1, 2, 1});
  CHECK(session.train() == doctest::Approx(std::log(3)));
}

TEST_CASE("a constant that is not a number is not taken for another") {
  CHECK(near(forward({1}, {3},
                     [](Graph& g, Node x) {
                       const Node seven = g.multiply(x, g.constant({2}, {7, 1}));
                       return g.add(seven, g.is_nan(g.add(x, g.constant({2}, {NAN, 1}))));
                     }),
             {22, 3}));
}

TEST_CASE("every op gives the reference's values on a device that takes every fusion") {
  Backend greedy(test_plugins() + "/rounding.so", "greedy");
  for (const OpCase& each : op_table()) {
    CHECK(compare_variant(greedy, each.name, each.network, {}, 0) == "");
  }
}

TEST_CASE("losses and their gradients are means") {
  const pb::Field reals{"target", pb::float32, {2}};
  CHECK(near(loss_of("softmax_cross_entropy", pb::labels("target", 2), {1}),
             {3.0485874F, 0.9525741F, -0.9525741F}));
  CHECK(near(loss_of("sigmoid_cross_entropy", reals, {0, 1}),
             {(1.3132617F + 2.126928F) / 2, 0.7310586F / 2, (0.1192029F - 1) / 2}));
  CHECK(near(loss_of("l2_loss", reals, {0, 1}), {5, 1, -3}));
  CHECK(near(loss_of("relative_l2_loss", reals, {0, 1}),
             {(1 / 1.01F + 9 / 4.01F) / 2, 1 / 1.01F, -3 / 4.01F}));
}

TEST_CASE("batch norm trains on the biased variance and keeps the unbiased one") {
  Backend reference("reference");
  Session session(reference, {{{"input", pb::float32, {1}}},
                              [](Graph& g) {
                                const Node x = g.input("input");
                                g.minimize(g.l2_loss(g.batch_norm(x, "bn"), x));
                              },
                              2});
  session.set_field(0, {1, 5});
  CHECK(session.train() == doctest::Approx((2 * 2 + 4 * 4) / 2.0).epsilon(1e-5));
  CHECK(near(session.weights().at("bn.running_mean"), {0.3F}));
  CHECK(near(session.weights().at("bn.running_var"), {1.7F}));
  CHECK(
      near(session.infer().at("output"), {0.7F / std::sqrt(1.70001F), 4.7F / std::sqrt(1.70001F)}));
}

TEST_CASE("dropout drops its rate and scales the rest and only in training") {
  Backend reference("reference");
  const Network network{{{"input", pb::float32, {4000}}},
                        [](Graph& g) {
                          const Node x = g.input("input");
                          g.minimize(g.l2_loss(g.dropout(x, 0.2), x));
                        },
                        1};
  Session session(reference, network);
  session.set_field(0, std::vector<double>(4000, 1));
  // A fifth are off by 1, and the rest by a quarter.
  CHECK(std::abs(session.train(0) - (0.2 + 0.8 / 16)) < 0.02);
  CHECK(session.train(0) == session.train(0));
  CHECK(session.train(0) != session.train(1));
  CHECK(session.infer().at("output") == std::vector<float>(4000, 1));

  // Two replicas draw the two halves of one batch's mask.
  Session second(reference, network, {.replica = 1});
  second.set_field(0, std::vector<double>(4000, 1));
  Session both(reference, {network.fields, network.describe, 2});
  both.set_field(0, std::vector<double>(8000, 1));
  CHECK(both.train() == doctest::Approx((session.train() + second.train()) / 2).epsilon(1e-12));
}
