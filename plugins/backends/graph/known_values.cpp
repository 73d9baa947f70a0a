#include "plugins/backends/graph/known_values.hpp"

#include <algorithm>
#include <format>

#include "plugins/backends/graph/op.hpp"

namespace engine {

// An op that differs between the phases depends on the step, or keeps state.
bool KnownValues::varies(const Node& node) const {
  if (node.inputs.empty()) {
    return !node.is("constant") && !node.is("parameter");
  }
  return node.custom || node.is_loss() || node.op->for_inference != nullptr ||
         (node.op->meaning == nullptr && node.op->expand == nullptr) ||
         std::ranges::any_of(node.inputs, [&](Value in) { return in && varying_[in.node]; });
}

void KnownValues::count_elements(const Node& node) {
  constexpr double most_macs = 1e8;
  for (const ValueType& result : node.results) {
    elements_ += pb::element_count(result.shape);
  }
  if (elements_ > most_elements_ ||
      (node.op->macs != nullptr && node.op->macs(graph_.call_of(node, formats_)) > most_macs)) {
    throw pb::Unsupported(
        std::format("layer '{}' is too large to compute while the model loads", node.layer));
  }
}

std::optional<KnownValues::Results> KnownValues::compute(const Node& node) {
  if (node.is("parameter")) {
    const Weight& weight = graph_.weights[node.attributes.integer("index")];
    if (!weight.source && weight.values.empty()) {
      return std::nullopt;
    }
    count_elements(node);
    std::vector<float> values = weight.values;
    if (weight.source) {
      values.resize(pb::element_count(weight.shape));
      weight.source(0, std::ssize(values), values.data());
    }
    return Results{{values.begin(), values.end()}};
  }
  count_elements(node);
  std::vector<Operand> inputs;
  for (const Value input : node.inputs) {
    const std::vector<double>* values = input ? &known_.at(input.node)[input.result] : nullptr;
    const auto read = [values](int64_t index) { return Estimate{(*values)[index]}; };
    inputs.push_back(input ? Operand(graph_.type_of(input).shape, read) : Operand());
  }
  Evaluator evaluator(graph_.call_of(node, formats_), std::move(inputs),
                      Precision(PB_PRECISION_FP64, false), {});
  Results results(node.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueType& result = node.results[i];
    results[i].resize(result ? pb::element_count(result.shape) : 0);
    for (int64_t at = 0; at < std::ssize(results[i]); ++at) {
      const double value = evaluator.at(i, at).value;
      results[i][at] = is_real(result.type) ? static_cast<float>(value) : value;
    }
  }
  return results;
}

const std::vector<double>* KnownValues::of(Value value) {
  while (varying_.size() < graph_.nodes.size()) {
    varying_.push_back(varies(graph_.nodes[varying_.size()]));
  }
  if (varying_[value.node]) {
    return nullptr;
  }
  // With no recursion, since a chain may be as long as the graph.
  for (std::vector<NodeId> waiting{value.node}; !waiting.empty();) {
    const NodeId id = waiting.back();
    const Node& node = graph_.nodes[id];
    const size_t before = waiting.size();
    for (const Value input : node.inputs) {
      if (input && !known_.contains(input.node)) {
        waiting.push_back(input.node);
      }
    }
    if (waiting.size() > before) {
      continue;
    }
    waiting.pop_back();
    if (!known_.contains(id)) {
      std::optional<Results> results = compute(node);
      if (!results) {
        return nullptr;
      }
      known_.emplace(id, std::move(*results));
    }
  }
  return &known_.at(value.node)[value.result];
}

}  // namespace engine
