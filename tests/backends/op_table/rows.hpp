// The families of the op table, and what their rows are made of.
#pragma once

#include "tests/backends/op_table.hpp"

namespace testing::rows {

using pb::Graph;
using pb::Node;
using pb::Shape;
using pb::Spec;
using Table = std::vector<OpCase>;

Table convolutions();
Table products();
Table attention();
Table pools();
Table norms();
Table functions();
Table views();
Table indexing();
Table losses();

// `body` gets values of up to about 4, in this shape after the batch, and must keep the batch
// first.
OpCase row(const std::string& name, const Shape& shape, const Body& body, int64_t batch = 3);
OpCase not_differentiable(OpCase each);

// A layer that keeps the shape of `x`, with results large enough to reach all of an activation.
Node mix(Graph& g, Node x, Spec spec = {});
// A trained weight with values from -1 to 1.
Node trained(Graph& g, const std::string& name, const Shape& shape);
// The samples of each part, one after another.
Node joined(Graph& g, std::vector<Node> parts);

// The loss of a classifier on `x`, for the field "target".
Node classify(Graph& g, Node x, int64_t classes = 5);
// `body` on the field "input", and then a classifier.
Network with_input(const pb::Field& input, const Body& body, int64_t batch = 3);
Network after_batch_norm(const Shape& shape, const Body& after, int64_t batch = 3);

}  // namespace testing::rows
