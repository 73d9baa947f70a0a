#include "plugins/backends/engine/graph.hpp"

namespace engine {
namespace {

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    // A node with nothing to lower only marks its input, as `output` does.
    for (const NodeId input : node.lower ? node.inputs : std::vector<NodeId>{}) {
      ++uses[input];
    }
  }
  for (const Output& output : graph.outputs) {
    ++uses[output.node];
  }
  return uses;
}

void redirect(Graph& graph, NodeId from, NodeId to) {
  const auto mend = [=](NodeId& id) { id = id == from ? to : id; };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, mend);
    if (node.prediction) {
      mend(*node.prediction);
    }
  }
  for (Output& output : graph.outputs) {
    mend(output.node);
  }
}

}  // namespace

void fuse(Graph& graph) {
  std::vector<int> uses = count_uses(graph);
  for (Node& node : graph.nodes) {
    if (node.role != Role::activation && node.role != Role::max_pool) {
      continue;
    }
    Node& producer = graph.nodes[node.inputs[0]];
    if (producer.role != Role::takes_activation || uses[producer.id] != 1) {
      continue;
    }
    if (node.role == Role::max_pool) {
      node.takes_input_epilogue = true;
      producer.epilogue_taken = true;
    } else if (!producer.activation) {
      producer.activation = node.activation;
      uses[producer.id] = uses[node.id];
      redirect(graph, node.id, producer.id);
    }
  }
}

}  // namespace engine
