#include <algorithm>

#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

// A result that is larger than its inputs is cheaper to compute in each step than to keep, and a
// large product would take long in fp64.
bool is_worth_folding(const Call& call) {
  constexpr double most_macs = 1e8;
  int64_t given = 0;
  for (const Tensor& input : call.inputs) {
    given += input ? input.count() : 0;
  }
  return call.results[0].count() <= given &&
         (call.op->macs == nullptr || call.op->macs(call) <= most_macs);
}

// With no copy, since many nodes may each read a little of one long constant.
Operand operand_of(const Node& constant) {
  const auto& values = std::get<std::vector<double>>(constant.attributes.all().at("values"));
  return {constant.results[0].shape, [&values](int64_t index) { return Estimate{values[index]}; }};
}

}  // namespace

Graph fold_constants(Graph graph, const Formats& formats) {
  const auto is_known = [&](Value input) { return !input || graph.producer(input).is("constant"); };
  for (Node& node : graph.nodes) {
    // An op that differs between the phases depends on the step, or keeps state.
    if (node.inputs.empty() || node.results.size() != 1 || node.op->meaning == nullptr ||
        node.is_loss() || node.op->for_inference != nullptr ||
        !std::ranges::all_of(node.inputs, is_known)) {
      continue;
    }
    const Call call = graph.call_of(node, formats);
    if (!is_worth_folding(call)) {
      continue;
    }
    std::vector<Operand> inputs;
    for (const Value input : node.inputs) {
      inputs.push_back(input ? operand_of(graph.producer(input)) : Operand());
    }
    Evaluator evaluator(call, std::move(inputs), Precision(PB_PRECISION_FP64, false), {});
    ValueType result = node.results[0];
    result.type = is_real(result.type) ? formats.exact : result.type;
    std::vector<double> values(call.results[0].count());
    try {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        const double value = evaluator.at(0, i).value;
        values[i] = result.type == pb::float32 ? static_cast<float>(value) : value;
      }
    } catch (const pb::Error& error) {
      throw in_step({node.layer, node.pass}, error);
    }
    node = {&op_named("constant"),
            node.layer,
            node.pass,
            Attributes().set("values", std::move(values)),
            {},
            {result}};
  }
  return graph;
}

}  // namespace engine
