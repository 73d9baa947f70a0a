// One call of a plugin to the graph, as the op that it names sees it.
#pragma once

#include <plugbench/abi/model.h>

#include <set>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

struct Generation;

// A graph while its plugin describes it.
struct Description {
  Graph graph;
  std::map<std::string, Value> parameters;  // by their weights' names
  std::set<std::string> output_names;
  // For each loss, what inference computes in its place, which may be one of its own results.
  std::map<NodeId, Value> predictions;
  Pass pass = Pass::forward;               // of the nodes that come next
  std::shared_ptr<Generation> generation;  // from `begin_generation` on
};

// An op checks its inputs and attributes, and adds nodes. The caller adds the layer's name to
// whatever it throws, and refuses the attributes that it did not read.
class Definition : public Builder {
 public:
  Definition(Description& whole, const PbModelRequest& asked, const Formats& chosen,
             std::string layer_name, Values given, Attributes attributes);

  void expect_inputs(size_t count) const { expect_inputs(count, count); }
  void expect_inputs(size_t least, size_t most) const;
  // Absent past the last. Throws if it is a loss.
  [[nodiscard]] Value input(size_t index) const;
  // The dataset's field that the value is, or is a view of. Null for any other.
  [[nodiscard]] const pb::Field* field_behind(Value value) const;

  [[nodiscard]] bool has(const std::string& name) const { return attributes_.has(name); }
  bool boolean(const std::string& name, bool fallback);
  int64_t integer(const std::string& name, int64_t fallback);
  int64_t positive(const std::string& name);
  double real(const std::string& name, double fallback, double minimum, double maximum);
  std::string text(const std::string& name);
  Shape integers(const std::string& name);
  std::vector<double> reals(const std::string& name);
  // An axis of the first input, where -1 is the last.
  size_t axis(const std::string& name, int64_t fallback);
  // Several different ones.
  std::vector<size_t> axes(const std::string& name);
  // One for each of `rank` axes; a single number serves them all.
  Shape per_axis(const std::string& name, size_t rank, int64_t minimum);
  // From the attributes PREFIX_init and PREFIX_scale.
  pb::Init init(const std::string& prefix, pb::Init fallback);
  void refuse_unread() const;

  // Adds a parameter of exactly this name. With the attribute `shared`, and in decoding, it takes
  // the one that has the name already.
  Value parameter(Weight weight);
  // The input at this index, if the plugin gave one, and else the parameter LAYER.name.
  Value weight(size_t index, Weight weight);
  // Adds a loss whose first result is the gradient of its first input.
  Value add_loss(std::string_view op, Values loss_inputs, Attributes attributes, Value prediction);

  Description& description;
  const PbModelRequest& request;
  const Values inputs;

 private:
  const Attributes& read(const std::string& name);

  Attributes attributes_;
  std::set<std::string> read_;
};

}  // namespace engine
