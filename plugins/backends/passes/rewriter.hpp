// Edits a graph in place for the fusion passes, and knows who reads each value meanwhile. Nodes
// keep their ids, which are also their order. Those that are removed stay, empty, until `prune`.
#pragma once

#include <algorithm>

#include "plugins/backends/passes/passes.hpp"

namespace engine {

class Rewriter {
 public:
  Rewriter(Graph& whole, const HasKernel& has_kernel) : graph(whole), has_kernel_(has_kernel) {
    for (NodeId id = 0; id < size(); ++id) {
      link(id);
    }
  }

  [[nodiscard]] NodeId size() const { return static_cast<NodeId>(graph.nodes.size()); }
  [[nodiscard]] const Node& operator[](NodeId id) const { return graph.nodes[id]; }
  [[nodiscard]] bool has_kernel(const Node& node) const { return has_kernel_(graph, node); }

  // In order. A node that reads it twice is there twice.
  [[nodiscard]] std::vector<NodeId> readers(Value value) const {
    const auto found = readers_.find(value);
    return found == readers_.end() ? std::vector<NodeId>{}
                                   : std::vector(found->second.begin(), found->second.end());
  }
  [[nodiscard]] bool is_read_once(Value value) const { return readers(value).size() == 1; }
  // Whether the value could be made as late as at this node.
  [[nodiscard]] bool can_wait_until(Value value, NodeId id) const {
    const std::vector<NodeId> all = readers(value);
    return all.empty() || all.front() >= id;
  }

  void replace(NodeId id, Node node) {
    for (const Value input : graph.nodes[id].inputs) {
      readers_[input].erase(id);
    }
    graph.nodes[id] = std::move(node);
    link(id);
  }
  void remove(NodeId id) { replace(id, {}); }
  void redirect(Value from, Value to) {
    for (const NodeId id : readers(from)) {
      Node reader = graph.nodes[id];
      std::ranges::replace(reader.inputs, from, to);
      replace(id, std::move(reader));
    }
  }

  Graph& graph;

 private:
  void link(NodeId id) {
    for (const Value input : graph.nodes[id].inputs) {
      if (input) {
        readers_[input].insert(id);
      }
    }
  }

  const HasKernel& has_kernel_;
  std::map<Value, std::multiset<NodeId>> readers_;
};

// A node of the forward pass is never joined with one of the backward pass.
inline bool in_same_direction(const Node& a, const Node& b) {
  return (a.pass == Pass::forward) == (b.pass == Pass::forward);
}

}  // namespace engine
