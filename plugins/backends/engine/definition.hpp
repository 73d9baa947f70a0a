// One call of the graph builder, as the op that it names sees it.
#pragma once

#include <set>

#include "plugins/backends/engine/graph.hpp"

namespace engine {

// An op checks its inputs and attributes, and fills in `node`. The builder adds the layer's name to
// whatever it throws, and refuses the attributes that it did not read.
class Definition {
 public:
  Definition(Graph& whole, const PbModelRequest& asked, const Formats& chosen, Node& added,
             pb::Options attributes)
      : graph(whole),
        request(asked),
        formats(chosen),
        node(added),
        attributes_(std::move(attributes)) {}

  void expect_inputs(size_t count) const;
  // Throws if it is a loss.
  [[nodiscard]] const Node& input(size_t index) const;

  [[nodiscard]] bool has(const std::string& name) const { return attributes_.has(name); }
  bool boolean(const std::string& name, bool fallback);
  int64_t positive(const std::string& name);
  double real(const std::string& name, double fallback, double minimum, double maximum);
  std::string text(const std::string& name);
  // One for each of `rank` axes; a single number serves them all.
  Shape per_axis(const std::string& name, size_t rank, int64_t minimum);
  // From the attributes PREFIX_init and PREFIX_scale.
  pb::Init init(const std::string& prefix, pb::Init fallback);
  void refuse_unread() const;

  // Names the weight LAYER.name, unless `whole_name` is set.
  WeightId add_weight(Weight weight, bool whole_name = false);

  Graph& graph;
  const PbModelRequest& request;
  const Formats& formats;
  Node& node;

 private:
  const pb::Options& read(const std::string& name);

  pb::Options attributes_;
  std::set<std::string> read_;
};

}  // namespace engine
