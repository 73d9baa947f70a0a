#include <algorithm>
#include <format>

#include "plugins/backends/passes/passes.hpp"

namespace engine {

Graph expand_missing(Graph graph, const Formats& formats, const HasKernel& has_kernel,
                     bool training) {
  // The layers that were expanded, by the kernel that the device lacks.
  std::map<std::string, std::vector<std::string>> expanded;
  graph = expand_nodes(std::move(graph), formats, [&](const Graph& growing, const Node& node) {
    const bool offered = has_kernel(growing, node);
    if (offered && (!training || node.op->backward != nullptr)) {
      return false;
    }
    std::vector<std::string>& layers =
        expanded[(offered ? "the gradient of " : "") + node.op->name];
    if (layers.empty() || layers.back() != node.layer) {
      layers.push_back(node.layer);
    }
    return true;
  });
  for (const auto& [op, layers] : expanded) {
    graph.notes.push_back(std::format(
        "this device has no kernel for {}, so its expansion into other ops ran in layer '{}'{}", op,
        layers[0], layers.size() > 1 ? std::format(" and {} more", layers.size() - 1) : ""));
  }
  for (const Node& node : graph.nodes) {
    if (node.op->needs_kernel && !has_kernel(graph, node)) {
      const std::string& op =
          node.is("function") ? node.attributes.text("function") : node.op->name;
      const std::string lack =
          node.attributes.has("storage")
              ? "weights in " + node.attributes.text("storage") + "; use another storage, or none"
              : "the op '" + op + "'";
      throw in_step({node.layer, node.pass},
                    pb::Unsupported("this device has no kernel for " + lack));
    }
  }
  return graph;
}

}  // namespace engine
