// Gives the weights that have a `storage` their own products and lookups.
#include <format>

#include "plugins/backends/ops/stored.hpp"
#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

// A weight with a storage, or the transpose of one.
struct StoredView {
  WeightId weight;
  bool transposed;
};

std::optional<StoredView> stored_view(const Graph& graph, Value value) {
  bool transposed = false;
  while (value && graph.producer(value).is("transpose")) {
    transposed = transposed != (graph.producer(value).attributes.integers("order")[0] != 0);
    value = graph.producer(value).inputs[0];
  }
  if (!value || !graph.producer(value).is("parameter")) {
    return std::nullopt;
  }
  const auto index = static_cast<WeightId>(graph.producer(value).attributes.integer("index"));
  return graph.weights[index].is_stored() ? std::optional(StoredView{index, transposed})
                                          : std::nullopt;
}

// Sets each weight's `depth_first`, and returns the weight of each node that reads one.
std::map<NodeId, WeightId> find_readers(Graph& graph) {
  std::map<NodeId, WeightId> readers;
  std::set<WeightId> settled;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    for (size_t i = 0; i < node.inputs.size() && !node.is("transpose"); ++i) {
      const std::optional<StoredView> view = stored_view(graph, node.inputs[i]);
      if (!view) {
        continue;
      }
      Weight& weight = graph.weights[view->weight];
      const bool multiplies = node.is("matmul") && i == 1;
      const bool looks_up = node.is("gather") && i == 0 && node.attributes.integer("axis") == 0;
      const bool depth_first = multiplies != view->transposed;
      const bool is_first = settled.insert(view->weight).second;
      if (!(multiplies || looks_up) || (!is_first && depth_first != weight.depth_first)) {
        throw pb::Unsupported(std::format(
            "layer '{}' cannot read '{}' in {}: a weight with a storage serves only as the matrix "
            "of products and the table of lookups, all along the same axis",
            node.layer, weight.name, name_of(weight.storage)));
      }
      weight.depth_first = depth_first;
      readers[id] = view->weight;
    }
  }
  return readers;
}

}  // namespace

Graph store_weights(Graph graph, const Formats& formats) {
  if (std::ranges::none_of(graph.weights, &Weight::is_stored)) {
    return graph;
  }
  const std::map<NodeId, WeightId> readers = find_readers(graph);
  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  Builder builder(graph, formats);
  std::vector<NodeId> moved;
  std::map<WeightId, Value> stored;
  std::map<std::tuple<Value, Pass, int64_t>, Values>
      rounded;  // several products may read one input
  for (Node& node : nodes) {
    for (Value& input : node.inputs) {
      input.node = input ? moved[input.node] : input.node;
    }
    builder.layer = node.layer;
    builder.pass = node.pass;
    const auto reader = readers.find(static_cast<NodeId>(moved.size()));
    if (reader == readers.end()) {
      if (const auto index = node.is("parameter") ? node.attributes.integer("index") : -1;
          index >= 0 && graph.weights[index].is_stored()) {
        node.results[0] = {{graph.weights[index].matrix().bytes()}, pb::uint8};
        stored[index] = {static_cast<NodeId>(graph.nodes.size())};
      }
      graph.nodes.push_back(std::move(node));
    } else if (const Weight& weight = graph.weights[reader->second]; weight.streamed) {
      builder.add(node.is("gather") ? "streamed_gather" : "streamed_matmul",
                  {node.inputs[node.is("gather") ? 1 : 0], node.inputs[2]},
                  Attributes().set("index", reader->second), node.results);
    } else if (node.is("gather")) {
      builder.add("stored_gather", {stored.at(reader->second), node.inputs[1]},
                  weight.matrix().attributes(), node.results);
    } else {
      Values left{node.inputs[0]};
      if (formats.rounds_activations && weight.matrix().is_integer()) {
        const int64_t run = RoundRows::run_for(weight.storage);
        Values& made = rounded[{left[0], node.pass, run}];
        left = made = made.empty() ? round_rows(builder, left[0], run) : made;
      }
      stored_matmul(builder, weight.matrix(), left, stored.at(reader->second), node.inputs[2],
                    node.results[0]);
    }
    moved.push_back(static_cast<NodeId>(graph.nodes.size()) - 1);
  }
  return graph;
}

}  // namespace engine
