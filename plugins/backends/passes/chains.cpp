#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/passes/rewriter.hpp"

namespace engine {
namespace {

// Arithmetic on integers stays apart, since a chain computes in fp32.
bool can_chain(const Graph& graph, const Node& node) {
  const auto is_integer = [&](Value input) { return graph.type_of(input).type == pb::int64; };
  return node.is("chain") ||
         (node.is("function") &&
          (is_real(node.results[0].type) ||
           (node.results[0].type == pb::uint8 && std::ranges::none_of(node.inputs, is_integer))));
}

// Whether an input is a scalar constant that becomes an instruction. A factor of 0 stays an
// operand, which verification can change, or the result would be 0 on all operands and could show
// no error.
bool is_inlined(const Graph& graph, const Node& reader, Value input) {
  const Node& node = graph.producer(input);
  if (!reader.is("function") || !node.is("constant") || !is_real(node.results[0].type) ||
      pb::element_count(node.results[0].shape) > 1) {
    return false;
  }
  const Function function = Chain::of(reader.attributes).instructions[0].function;
  return node.attributes.reals("values")[0] != 0 ||
         (function != Function::multiply && function != Function::divide);
}

// Joins the nodes, which are in order, into one in the place of the last, if the device has its
// kernel.
bool try_chain(Rewriter& nodes, const std::vector<NodeId>& parts) {
  const auto is_part = [&](NodeId id) { return std::ranges::count(parts, id) > 0; };
  const NodeId last = parts.back();
  Node joined{&op_named("chain"), nodes[parts.front()].layer, nodes[last].pass};
  std::map<Value, int32_t> registers;
  for (const NodeId part : parts) {
    for (const Value input : nodes[part].inputs) {
      if (!is_part(input.node) && !is_inlined(nodes.graph, nodes[part], input) &&
          registers.emplace(input, std::ssize(joined.inputs)).second) {
        joined.inputs.push_back(input);
      }
    }
  }

  Chain chain;
  const auto append = [&](const Instruction& instruction) {
    chain.instructions.push_back(instruction);
    return static_cast<int32_t>(joined.inputs.size() + chain.instructions.size() - 1);
  };
  for (const NodeId part : parts) {
    std::vector<int32_t> own;
    for (const Value input : nodes[part].inputs) {
      if (!registers.contains(input)) {
        const double value = nodes[input.node].attributes.reals("values")[0];
        registers[input] = append({Function::constant, false, value});
      }
      own.push_back(registers[input]);
    }
    const Chain given = Chain::of(nodes[part].attributes);
    for (Instruction instruction : given.instructions) {
      for (int32_t& argument : instruction.arguments) {
        argument = argument < 0 ? argument : own[argument];
      }
      own.push_back(append(instruction));
    }
    for (int32_t result = 0; result < std::ssize(given.results); ++result) {
      registers[{part, result}] = own[given.results[result]];
    }
  }

  // The last part's results keep their places.
  Values kept;
  for (const NodeId part : std::vector(parts.rbegin(), parts.rend())) {
    for (int32_t result = 0; result < std::ssize(nodes[part].results); ++result) {
      if (part == last || nodes.is_read_outside({part, result}, parts)) {
        kept.push_back({part, result});
        chain.results.push_back(registers[kept.back()]);
        joined.results.push_back(nodes[part].results[result]);
      }
    }
  }
  joined.attributes = chain.attributes();
  if (joined.inputs.empty() || joined.inputs.size() > Chain::most_inputs ||
      chain.instructions.size() > Chain::most_instructions || kept.size() > Chain::most_results ||
      !nodes.has_kernel(joined)) {
    return false;
  }
  nodes.replace(last, std::move(joined));
  for (int32_t result = 0; result < std::ssize(kept); ++result) {
    if (kept[result].node != last) {
      nodes.redirect(kept[result], {last, result});
    }
  }
  std::for_each(parts.begin(), parts.end() - 1, [&](NodeId part) { nodes.remove(part); });
  return true;
}

// A producer of a smaller shape would be computed again for each element that it is broadcast to.
bool join_a_producer(Rewriter& nodes, NodeId id) {
  for (const Value input : Values(nodes[id].inputs)) {
    const Node& before = nodes[input.node];
    bool fits = can_chain(nodes.graph, before) && run_together(before, nodes[id]) &&
                before.results[0].shape == nodes[id].results[0].shape;
    for (int32_t result = 0; fits && result < std::ssize(before.results); ++result) {
      fits = nodes.can_wait_until({input.node, result}, id);
    }
    if (fits && try_chain(nodes, {input.node, id})) {
      return true;
    }
  }
  return false;
}

}  // namespace

Graph fuse_chains(Graph graph, const HasKernel& has_kernel) {
  Rewriter nodes(graph, has_kernel);
  for (NodeId id = 0; id < nodes.size(); ++id) {
    if (!can_chain(graph, nodes[id])) {
      continue;
    }
    if (std::ranges::any_of(nodes[id].inputs,
                            [&](Value input) { return is_inlined(graph, nodes[id], input); })) {
      try_chain(nodes, {id});
    }
    while (join_a_producer(nodes, id)) {
    }
  }
  return prune(std::move(graph));
}

}  // namespace engine
