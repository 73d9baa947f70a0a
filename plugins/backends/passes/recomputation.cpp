// A norm or an elementwise function costs one pass over memory. Where the backward pass keeps its
// inputs anyway, it makes the result again just before it needs it, and so need not keep that too.
// In a transformer this frees a third of the activations.
#include <algorithm>

#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

// A smaller value is not worth another kernel.
constexpr int64_t least_recomputed_elements = int64_t{1} << 16;

class Recomputation {
 public:
  explicit Recomputation(const Graph& given) : given_(given) {}

  std::deque<Node> rebuilt_nodes() {
    choose_values();
    for (Node node : given_.nodes) {
      for (Value& input : node.inputs) {
        input = node.pass == Pass::forward ? moved(input) : for_backward(input);
      }
      moved_.push_back(append(std::move(node)));
    }
    return std::move(nodes_);
  }

 private:
  // The value itself, or the one that it is a view of.
  [[nodiscard]] Value viewed(Value value) const {
    while (&given_.producer(value) != &given_.behind_views(value)) {
      value = given_.producer(value).inputs[0];
    }
    return value;
  }

  void choose_values() {
    std::set<Value> needed;
    // Made again inside a chain, a 16-bit value is not rounded, and so may not equal the first.
    std::set<Value> compared;
    for (const Node& node : given_.nodes) {
      for (const Value input : node.inputs) {
        if (input && node.pass != Pass::forward) {
          needed.insert(viewed(input));
          if (node.is("function") && !is_real(node.results[0].type)) {
            compared.insert(viewed(input));
          }
        }
      }
    }
    const auto is_at_hand = [&](Value input) {
      return !input || needed.contains(viewed(input)) || given_.behind_views(input).inputs.empty();
    };
    for (const Value value : needed) {
      const Node& node = given_.producer(value);
      if (node.pass == Pass::forward && (node.is("function") || node.is("normalize")) &&
          value.result == 0 && !compared.contains(value) &&
          pb::element_count(node.results[0].shape) >= least_recomputed_elements &&
          std::ranges::all_of(node.inputs, is_at_hand)) {
        chosen_.insert(value);
      }
    }
  }

  [[nodiscard]] Value moved(Value value) const {
    return value ? Value{moved_[value.node], value.result} : value;
  }

  // Adds a second node for a chosen value, and for the forward pass's views of one.
  Value for_backward(Value value) {
    if (!value || given_.producer(value).pass != Pass::forward ||
        !chosen_.contains(viewed(value))) {
      return moved(value);
    }
    if (!again_.contains(value)) {
      Node node = given_.producer(value);
      node.pass = Pass::backward;
      std::fill(node.results.begin() + 1, node.results.end(), ValueType{});
      for (Value& input : node.inputs) {
        input = for_backward(input);
      }
      again_[value] = {append(std::move(node)), 0};
    }
    return again_[value];
  }

  NodeId append(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size()) - 1;
  }

  const Graph& given_;
  std::set<Value> chosen_;
  std::map<Value, Value> again_;
  std::vector<NodeId> moved_;
  std::deque<Node> nodes_;
};

}  // namespace

Graph recompute_cheap_values(Graph graph) {
  graph.nodes = Recomputation(graph).rebuilt_nodes();
  return graph;
}

}  // namespace engine
