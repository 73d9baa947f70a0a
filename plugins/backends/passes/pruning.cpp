// The passes that go by which nodes are needed.
#include <algorithm>
#include <format>

#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

// The roots, and all that they depend on.
template <class IsRoot>
std::vector<bool> needed_nodes(const Graph& graph, const IsRoot& is_root) {
  std::vector<bool> needed(graph.nodes.size());
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    needed[id] = needed[id] || is_root(graph.nodes[id]);
    for (const Value input : graph.nodes[id].inputs) {
      if (input && needed[id]) {
        needed[input.node] = true;
      }
    }
  }
  return needed;
}

template <class IsRoot>
Graph keep_needed(Graph graph, const IsRoot& is_root) {
  const std::vector<bool> needed = needed_nodes(graph, is_root);
  std::vector<NodeId> moved;
  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  for (Node& node : nodes) {
    const bool is_kept = needed[moved.size()];
    moved.push_back(static_cast<NodeId>(graph.nodes.size()));
    if (is_kept) {
      for (Value& input : node.inputs) {
        input.node = input ? moved[input.node] : input.node;
      }
      graph.nodes.push_back(std::move(node));
    }
  }
  return graph;
}

bool is_minimised(const Node& node) {
  return node.loss_weight() != 0;
}

bool is_endpoint(const Node& node) {
  return is_minimised(node) || node.is("output") || node.is("weight_gradient");
}

// The first of each name, in their order.
std::vector<std::string> without_repeats(std::vector<std::string> names) {
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

}  // namespace

Graph discount_dead_branches(Graph graph, int32_t phase) {
  const bool training = phase == PB_PHASE_TRAIN;
  const std::vector<bool> needed = needed_nodes(graph, training ? is_minimised : is_endpoint);
  std::vector<std::string> layers;
  for (size_t id = 0; id < needed.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (needed[id]) {
      continue;
    }
    if (node.is("parameter")) {
      graph.weights[node.attributes.integer("index")].trained = false;
    }
    if (node.is("parameter") ||
        (node.op->macs != nullptr && node.op->macs(graph.call_of(node, {})) > 0)) {
      layers.push_back(node.layer);
    }
  }
  std::string names;
  for (const std::string& layer : without_repeats(std::move(layers))) {
    names += (names.empty() ? "'" : ", '") + layer + "'";
  }
  if (!names.empty()) {
    graph.notes.push_back(
        std::format("no {} depends on these layers, so they are neither timed nor counted: {}",
                    training ? "loss" : "output", names));
  }
  return graph;
}

std::vector<std::string> unused_layers(const Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph, is_endpoint);
  std::vector<std::string> layers;
  for (size_t id = 0; id < needed.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!needed[id] && node.is("parameter") && !node.attributes.has("may_be_unused")) {
      layers.push_back(node.layer);
    }
  }
  return without_repeats(std::move(layers));
}

Graph select_phase(Graph graph, int32_t phase) {
  if (phase == PB_PHASE_TRAIN) {
    return keep_needed(std::move(graph), is_minimised);
  }
  for (Node& node : graph.nodes) {
    if (node.op->for_inference != nullptr) {
      node.op->for_inference(node);
    }
  }
  return keep_needed(std::move(graph), [](const Node& node) { return node.is("output"); });
}

double count_macs(const Graph& graph, int32_t phase, const Formats& formats) {
  const Graph expanded = expand_nodes(
      keep_needed(graph, phase == PB_PHASE_TRAIN ? is_minimised : is_endpoint), formats,
      [](const Graph&, const Node& node) { return node.op->macs == nullptr; });
  double macs = 0;
  for (const Node& node : expanded.nodes) {
    const auto runs = static_cast<double>(node.pass == Pass::decode ? graph.new_tokens - 1 : 1);
    macs += node.op->macs != nullptr ? runs * node.op->macs(expanded.call_of(node, formats)) : 0;
  }
  return macs;
}

Graph drop_unneeded(Graph graph) {
  return keep_needed(std::move(graph), is_endpoint);
}

Graph prune(Graph graph) {
  graph = drop_unneeded(std::move(graph));
  std::set<Value> read;
  for (const Node& node : graph.nodes) {
    read.insert(node.inputs.begin(), node.inputs.end());
  }
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    Node& node = graph.nodes[id];
    for (size_t result = node.op->first_optional_result; result < node.results.size(); ++result) {
      if (!read.contains({id, static_cast<int32_t>(result)})) {
        node.results[result] = {};
      }
    }
  }
  return graph;
}

}  // namespace engine
