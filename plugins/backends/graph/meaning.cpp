#include "plugins/backends/graph/meaning.hpp"

#include "plugins/backends/graph/op.hpp"

namespace engine {

const std::vector<Estimate>& Operand::channel(int64_t index) const {
  std::vector<Estimate>& elements = channels_[index];
  if (elements.empty()) {
    const Extent all = extent();
    elements.reserve(all.batch * all.positions);
    for (int64_t sample = 0; sample < all.batch; ++sample) {
      for (int64_t position = 0; position < all.positions; ++position) {
        elements.push_back((*this)[(sample * all.channels + index) * all.positions + position]);
      }
    }
  }
  return elements;
}

Evaluator::Evaluator(const Call& call, std::vector<Operand> inputs, Precision precision,
                     const PbStepState& state)
    : operands_{call.attributes, std::move(inputs), {}, precision, state},
      is_primitive_(!call.op->expands(call.attributes) ||
                    (call.op->meaning != nullptr && call.op->is_compound == nullptr)) {
  const Formats formats{pb::float64, pb::float64};
  Builder builder(graph_, formats);
  Values given;
  for (const Tensor& input : call.inputs) {
    given.push_back(builder.add_one("input", {}, {}, {input.shape, input.type}));
  }
  for (const Tensor& result : call.results) {
    operands_.results.push_back({result.shape, result.type});
  }
  results_ = builder.add(call.name(), given, call.attributes, operands_.results);
  graph_ = expand_nodes(
      std::move(graph_), formats, [this](const Graph&, const Node&) { return !is_primitive_; },
      &results_);

  for (const Node& node : graph_.nodes) {
    Part& part = parts_.emplace_back(Part{{node.attributes, {}, node.results, precision, state}});
    part.remembers = !is_primitive_ && node.op->needs_kernel && !node.is("function");
    for (const Value input : node.inputs) {
      const auto read = [this, input](int64_t index) { return at(input, index); };
      part.operands.inputs.push_back(input ? Operand(graph_.type_of(input).shape, read)
                                           : Operand());
    }
  }
}

const Operands& Evaluator::operands_of(Value value) const {
  return is_primitive_ ? operands_ : parts_[value.node].operands;
}

Estimate Evaluator::at(Value value, int64_t index) {
  if (value.node < std::ssize(operands_.inputs)) {
    return operands_.inputs[value.node][index];
  }
  Part& part = parts_[value.node];
  const std::pair place(value.result, index);
  if (place == part.last_place) {
    return part.last;
  }
  if (const auto known = part.known.find(place); known != part.known.end()) {
    return known->second;
  }
  if (!part.meaning) {
    const Op& op = *graph_.producer(value).op;
    if (op.meaning == nullptr) {
      throw pb::Unsupported("the op '" + op.name + "' has no meaning in fp64");
    }
    part.meaning = op.meaning(operands_of(value));
  }
  part.last = part.meaning(value.result, index);
  part.last_place = place;
  if (part.remembers) {
    part.known[place] = part.last;
  }
  return part.last;
}

bool Evaluator::is_pick(size_t result) const {
  const Node& node = graph_.producer(results_[result]);
  return node.op->judge_pick != nullptr && results_[result].result + 1 == std::ssize(node.results);
}

std::optional<Pick> Evaluator::judge_pick(size_t result, int64_t index, int64_t picked) {
  const Value value = results_[result];
  return graph_.producer(value).op->judge_pick(operands_of(value), index, picked);
}

Graph expand_nodes(Graph graph, const Formats& formats,
                   const std::function<bool(const Graph&, const Node&)>& wanted, Values* tracked) {
  for (bool expanded = true; expanded;) {
    expanded = false;
    std::vector<Values> moved;
    const auto follow = [&moved](Values& values) {
      for (Value& value : values) {
        value = value ? moved[value.node][value.result] : value;
      }
    };
    std::deque<Node> nodes = std::exchange(graph.nodes, {});
    for (Node& node : nodes) {
      follow(node.inputs);
      if (node.op->expands(node.attributes) && wanted(graph, node)) {
        Builder builder(graph, formats);
        builder.layer = node.layer;
        builder.pass = node.pass;
        moved.push_back(node.op->expand(builder, node));
        expanded = true;
        continue;
      }
      moved.emplace_back();
      for (int32_t result = 0; result < std::ssize(node.results); ++result) {
        moved.back().push_back({static_cast<NodeId>(graph.nodes.size()), result});
      }
      graph.nodes.push_back(std::move(node));
    }
    if (tracked != nullptr) {
      follow(*tracked);
    }
  }
  return graph;
}

}  // namespace engine
