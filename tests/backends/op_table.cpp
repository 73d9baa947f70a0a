#include "tests/backends/op_table.hpp"

#include <cmath>
#include <plugbench/random.hpp>

#include "tests/backends/op_table/rows.hpp"

namespace testing {

using pb::Graph;
using pb::Node;
using pb::Shape;
using pb::Spec;

OpCase rows::row(const std::string& name, const Shape& shape, const Body& body, int64_t batch) {
  return {name, around(shape, body, batch), true, body};
}

OpCase rows::not_differentiable(OpCase each) {
  each.differentiable = false;
  return each;
}

Node rows::mix(Graph& g, Node x, Spec spec) {
  const Shape shape = g.shape(x);
  spec.weights(pb::uniform(shape[1] < 8 ? 2 : 1));
  return shape.size() == 2 ? g.dense(x, shape[1], spec) : g.conv(x, shape[1], {1}, spec);
}

Node rows::trained(Graph& g, const std::string& name, const Shape& shape) {
  return g.parameter(shape, Spec(name).weights(pb::uniform(1)));
}

Node rows::joined(Graph& g, std::vector<Node> parts) {
  for (Node& part : parts) {
    part = g.reshape(part, {g.shape(part)[0], -1});
  }
  return g.concat(parts);
}

Node rows::classify(Graph& g, Node x, int64_t classes) {
  return g.softmax_cross_entropy(g.dense(x, classes, "head"), g.input("target"));
}

Network rows::with_input(const pb::Field& input, const Body& body, int64_t batch) {
  return {{input, pb::labels("target", 5)},
          [body](Graph& g) {
            const Node y = body(g, g.input("input"));
            g.output("y", y);
            g.minimize(classify(g, y));
          },
          batch};
}

Network around(const Shape& shape, const Body& body, int64_t batch) {
  return rows::with_input(
      {"input", pb::float32, shape}, [body](Graph& g, Node x) { return body(g, rows::mix(g, x)); },
      batch);
}

Node noise(Graph& g, const Shape& shape, double least, double most) {
  std::vector<double> values(pb::element_count(shape));
  const pb::Random random = pb::Random(0).fork(pb::to_string(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    // Every precision holds these exactly.
    values[i] = std::round(64 * (least + (most - least) * random.uniform(i))) / 64;
  }
  return g.constant(shape, values);
}

const std::vector<OpCase>& op_table() {
  static const std::vector<OpCase> table = [] {
    std::vector<OpCase> cases;
    for (const auto family :
         {rows::products, rows::attention, rows::convolutions, rows::pools, rows::norms,
          rows::functions, rows::views, rows::indexing, rows::losses}) {
      std::ranges::move(family(), std::back_inserter(cases));
    }
    return cases;
  }();
  return table;
}

Network small_fcn() {
  return rows::with_input(
      {"input", pb::float32, {20}},
      [](Graph& g, Node x) { return g.relu(g.dense(g.sigmoid(g.dense(x, 32)), 24)); }, 8);
}

Network small_conv_net() {
  return rows::with_input(
      {"input", pb::uint8, {3, 8, 8}, 0, 1.0 / 255},
      [](Graph& g, Node x) {
        x = g.max_pool(g.relu(g.conv(x, 8, {3, 3}, Spec().same_padding())), {2, 2});
        const Node branch = g.batch_norm(g.conv(x, 8, {3, 3}, Spec().same_padding().no_bias()));
        return g.dropout(g.elu(g.dense(g.relu(g.add(x, branch)), 16)), 0.25);
      },
      4);
}

}  // namespace testing
