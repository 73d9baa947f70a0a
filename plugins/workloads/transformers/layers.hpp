// The layers that all the families are made of. They name and start their weights as the
// `transformers` library does, and list them for a checkpoint to fill.
#pragma once

#include <map>
#include <plugbench/graph.hpp>

#include "plugins/workloads/transformers/architecture.hpp"

namespace transformers {

using WeightShapes = std::map<std::string, pb::Shape>;

// Those that config.json may name.
std::vector<std::string> activation_names();

// Each is [batch, heads, tokens, head width].
struct Projections {
  pb::Node queries, keys, values;
};

class Layers {
 public:
  Layers(pb::Graph& graph, const Architecture& architecture, bool training, std::string storage);

  // Each name is whole, as in `body + "wte"`. A weight is made once, however often it is asked for.
  pb::Node weight(const std::string& name, const pb::Shape& shape, pb::Init init);
  // Normal, of the model's sigma.
  pb::Node weight(const std::string& name, const pb::Shape& shape);
  // A weight that products or lookups alone read, and so is held in the model's storage.
  pb::Node matrix(const std::string& name, const pb::Shape& shape, double sigma);
  // The same for the table of tokens, and the head that gives their logits. These lose the most by
  // rounding, so they keep at least 8 bits.
  pb::Node outer_matrix(const std::string& name, const pb::Shape& shape);
  pb::Node linear(pb::Node x, int64_t outputs, bool has_bias, const std::string& name);
  pb::Node lookup(pb::Node indices, int64_t rows, const std::string& name);
  // The row of `padding_token` gets no gradient from here.
  pb::Node embed_tokens(pb::Node tokens, const std::string& name);
  pb::Node norm(pb::Node x, const std::string& name);
  // Named `layer` + ".act", so that a profile can sum it over the blocks.
  pb::Node activate(pb::Node x, const std::string& activation, const std::string& layer);
  pb::Node dropout(pb::Node x, double rate, const std::string& name);
  // x + dropout(branch)
  pb::Node residual(pb::Node x, pb::Node branch, const std::string& name);

  // From [batch, tokens, heads * head width], as a view.
  pb::Node split_heads(pb::Node x, const std::string& name);
  // With three layers, whose names are `prefix` and each of `names`.
  Projections project(pb::Node x, const std::string& prefix,
                      const std::array<const char*, 3>& names);
  // Gives [batch, tokens, heads * head width]. `mask` keeps the keys where it is true.
  pb::Node attend(const Projections& heads, std::optional<pb::Node> mask, int64_t layer,
                  const std::string& name);

  [[nodiscard]] const WeightShapes& weights() const { return weights_; }

  pb::Graph& g;
  const Architecture& model;
  const std::string body;  // what the names of the body's weights start with

 private:
  pb::Node parameter(const pb::Shape& shape, pb::Spec spec, const std::string& storage);

  bool training_;
  std::string storage_;  // empty for fp32
  WeightShapes weights_;
};

}  // namespace transformers
