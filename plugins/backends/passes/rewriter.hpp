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

  // In order. A node that reads it twice is there twice. Only this takes longer with more readers.
  [[nodiscard]] std::vector<NodeId> readers(Value value) const {
    std::vector<NodeId> ids;
    for (const auto& [id, input] : reads_of(value)) {
      ids.push_back(id);
    }
    return ids;
  }
  [[nodiscard]] size_t reader_count(Value value) const { return reads_of(value).size(); }
  [[nodiscard]] bool is_read_once(Value value) const { return reader_count(value) == 1; }
  [[nodiscard]] bool has_readers(Value value, const std::vector<NodeId>& ids) const {
    return reader_count(value) == ids.size() && readers(value) == ids;
  }
  [[nodiscard]] bool is_read_outside(Value value, const std::vector<NodeId>& ids) const {
    return std::ranges::any_of(reads_of(value), [&](const Read& read) {
      return std::ranges::count(ids, read.first) == 0;
    });
  }
  // Whether the value could be made as late as at this node.
  [[nodiscard]] bool can_wait_until(Value value, NodeId id) const {
    const Reads& reads = reads_of(value);
    return reads.empty() || reads.begin()->first >= id;
  }

  void replace(NodeId id, Node node) {
    const Values& inputs = graph.nodes[id].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      reads_[inputs[i]].erase({id, i});
    }
    graph.nodes[id] = std::move(node);
    link(id);
  }
  void remove(NodeId id) { replace(id, {}); }
  void redirect(Value from, Value to) {
    for (const Read& read : std::exchange(reads_[from], {})) {
      graph.nodes[read.first].inputs[read.second] = to;
      reads_[to].insert(read);
    }
  }

  Graph& graph;

 private:
  using Read = std::pair<NodeId, size_t>;  // a node, and which of its inputs
  using Reads = std::set<Read>;

  [[nodiscard]] const Reads& reads_of(Value value) const {
    static const Reads none;
    const auto found = reads_.find(value);
    return found == reads_.end() ? none : found->second;
  }
  void link(NodeId id) {
    const Values& inputs = graph.nodes[id].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) {
        reads_[inputs[i]].emplace(id, i);
      }
    }
  }

  const HasKernel& has_kernel_;
  std::map<Value, Reads> reads_;
};

// A node of the forward pass is never joined with one of the backward pass, nor one that is
// prepared with one of every step.
inline bool run_together(const Node& a, const Node& b) {
  return (a.pass == Pass::forward) == (b.pass == Pass::forward) &&
         (a.pass == Pass::prepare) == (b.pass == Pass::prepare);
}

}  // namespace engine
