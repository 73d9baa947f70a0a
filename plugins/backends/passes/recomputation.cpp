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
  explicit Recomputation(const Graph& given) : given_(given) {
    for (const Node& node : given.nodes) {
      behind_views_.push_back(is_view(node) && !node.is("stop_gradient") ? viewed(node.inputs[0])
                                                                         : Value{});
    }
  }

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
    const Value behind = behind_views_[value.node];
    return behind ? behind : value;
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
      return !input || needed.contains(viewed(input)) ||
             given_.producer(viewed(input)).inputs.empty();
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

  [[nodiscard]] bool is_made_again(Value value) const {
    return value && given_.producer(value).pass == Pass::forward && chosen_.contains(viewed(value));
  }

  // Adds a second node for a chosen value, and for the forward pass's views of one. It does not
  // recurse, since a run of chosen values may be as long as the graph.
  Value for_backward(Value value) {
    const auto is_missing = [&](Value each) {
      return is_made_again(each) && !again_.contains(each);
    };
    const auto newest = [&](Value each) {
      return is_made_again(each) ? again_.at(each) : moved(each);
    };
    for (Values waiting(is_missing(value) ? 1 : 0, value); !waiting.empty();) {
      const Node& original = given_.producer(waiting.back());
      if (const auto next = std::ranges::find_if(original.inputs, is_missing);
          next != original.inputs.end()) {
        waiting.push_back(*next);
        continue;
      }
      Node node = original;
      node.pass = Pass::backward;
      std::fill(node.results.begin() + 1, node.results.end(), ValueType{});
      std::ranges::transform(node.inputs, node.inputs.begin(), newest);
      again_[waiting.back()] = {append(std::move(node)), 0};
      waiting.pop_back();
    }
    return newest(value);
  }

  NodeId append(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size()) - 1;
  }

  const Graph& given_;
  Values behind_views_;  // for each node that is a view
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
