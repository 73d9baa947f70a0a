#include "plugins/workloads/onnx/node_order.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/base/text/printable.hpp"

namespace onnx_model {
namespace {

using Names = std::vector<std::string_view>;
using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

Names outputs_of(const onnx::GraphProto& graph) {
  Names names;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    names.push_back(output.name());
  }
  return names;
}

// Its inputs, and what the graphs in its attributes take from around them. Protobuf limits the
// depth of those.
Names names_read_by(const onnx::NodeProto& node) {
  Names names(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    Names inner = outputs_of(graph);
    std::unordered_set<std::string_view> own;
    for (const onnx::ValueInfoProto& input : graph.input()) {
      own.insert(input.name());
    }
    for (const onnx::TensorProto& initializer : graph.initializer()) {
      own.insert(initializer.name());
    }
    for (const onnx::NodeProto& each : graph.node()) {
      own.insert(each.output().begin(), each.output().end());
      std::ranges::copy(names_read_by(each), std::back_inserter(inner));
    }
    std::ranges::copy_if(inner, std::back_inserter(names),
                         [&](std::string_view name) { return !own.contains(name); });
  }
  return names;
}

// For each node, and last for the outputs: the nodes that it reads.
std::vector<std::vector<int>> sources_of(const NodeList& nodes, const Names& outputs) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].output()) {
      if (!output.empty() && !producers.emplace(output, i).second) {
        throw pb::Error("two nodes give the value " + plugbench::in_quotes(output));
      }
    }
  }
  std::vector<std::vector<int>> sources(nodes.size() + 1);
  for (int i = 0; i <= nodes.size(); ++i) {
    for (const std::string_view name : i < nodes.size() ? names_read_by(nodes[i]) : outputs) {
      if (const auto found = producers.find(name); found != producers.end()) {
        sources[i].push_back(found->second);
      }
    }
  }
  return sources;
}

Nodes needed_among(const NodeList& nodes, const Names& outputs) {
  const std::vector<std::vector<int>> sources = sources_of(nodes, outputs);
  enum class State { new_node, open, done };
  std::vector<State> states(sources.size());
  std::vector<int> order;
  // Depth first, with no recursion, since a chain may be as long as the graph.
  for (int root = 0; root < nodes.size(); ++root) {
    std::vector<std::pair<int, size_t>> path;
    for (path.emplace_back(root, 0); states[root] != State::done;) {
      const auto [node, next] = path.back();
      states[node] = State::open;
      if (next == sources[node].size()) {
        states[node] = State::done;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      ++path.back().second;
      if (const int source = sources[node][next]; states[source] == State::open) {
        throw pb::Error("its graph has a cycle: the node '" + name_of(nodes[source]) +
                        "' depends on its own output");
      } else if (states[source] == State::new_node) {
        path.emplace_back(source, 0);
      }
    }
  }
  std::vector<bool> needed(sources.size());
  needed.back() = true;
  order.push_back(nodes.size());
  for (const int node : std::views::reverse(order)) {
    for (const int source : sources[node]) {
      needed[source] = needed[source] || needed[node];
    }
  }
  order.pop_back();
  Nodes found;
  for (const int node : order) {
    if (needed[node]) {
      found.push_back(&nodes[node]);
    }
  }
  return found;
}

}  // namespace

std::string name_of(const onnx::NodeProto& node) {
  return plugbench::printable(node.name().empty() && !node.output().empty() ? node.output(0)
                                                                            : node.name());
}

Nodes needed_nodes(const onnx::GraphProto& graph) {
  return needed_among(graph.node(), outputs_of(graph));
}

Nodes needed_nodes(const onnx::FunctionProto& function) {
  return needed_among(function.node(), {function.output().begin(), function.output().end()});
}

std::map<std::string, int64_t> count_operators(const ModelFile& file) {
  std::map<std::string, int64_t> counts;
  std::unordered_set<const onnx::FunctionProto*> called;
  Nodes nodes = needed_nodes(file.graph());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const onnx::NodeProto& node = *nodes[i];
    if (const onnx::FunctionProto* function = file.function_of(node); function == nullptr) {
      ++counts[(is_standard_domain(node.domain()) ? "" : node.domain() + ".") + node.op_type()];
    } else if (called.insert(function).second) {
      std::ranges::copy(needed_nodes(*function), std::back_inserter(nodes));
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      std::ranges::copy(needed_nodes(attribute.g()), std::back_inserter(nodes));
    }
  }
  return counts;
}

}  // namespace onnx_model
