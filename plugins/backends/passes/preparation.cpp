// What depends on weights and constants alone is computed once, and not in each step of inference.
#include <algorithm>

#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

// What is prepared is also kept. So one result may outgrow its inputs only up to this size, which
// holds a table of relative positions, and all together may add only so much to twice the weights.
constexpr double most_grown_elements = 1 << 22;
constexpr double spare_elements = 1 << 24;

double count_of(const Node& node) {
  double count = 0;
  for (const ValueType& result : node.results) {
    count += result ? static_cast<double>(pb::element_count(result.shape)) : 0;
  }
  return count;
}

}  // namespace

bool keeps_its_value(const Node& node, const std::vector<bool>& earlier) {
  if (node.inputs.empty()) {
    return node.is("parameter") || node.is("constant");
  }
  // A stored weight's dequantised copy must not be kept.
  return !node.custom && !node.is_loss() && !node.results.empty() && !node.is("stored_gather") &&
         std::ranges::all_of(node.inputs,
                             [&](Value input) { return !input || earlier[input.node]; });
}

Graph mark_prepared(Graph graph) {
  // A network with no input would leave nothing to time.
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.is("input"); })) {
    return graph;
  }
  double allowance = spare_elements;
  for (const Node& node : graph.nodes) {
    allowance += node.is("parameter") || node.is("constant") ? 2 * count_of(node) : 0;
  }
  std::vector<bool> prepared;
  std::vector<double> held;  // each node's elements in memory, which a broadcast does not add to
  for (Node& node : graph.nodes) {
    bool prepares = keeps_its_value(node, prepared);
    double count = count_of(node);
    double given = 0;
    for (const Value input : node.inputs) {
      given += input ? held[input.node] : 0;
    }
    // The reshape of a broadcast may be a copy.
    if (is_view(node) && (!node.is("reshape") || given == count)) {
      count = std::min(count, given);
    } else if (prepares && !node.inputs.empty()) {
      prepares = count <= std::min(allowance, std::max(given, most_grown_elements));
      allowance -= prepares ? count : 0;
    }
    node.pass = prepares ? Pass::prepare : node.pass;
    prepared.push_back(prepares);
    held.push_back(count);
  }
  return graph;
}

}  // namespace engine
