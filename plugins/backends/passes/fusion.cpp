// Each rule here matches at one node, proposes a fused node, and asks the device for its kernel.
// The backward pass is already in the graph, so a value that it needs has a second reader, and
// stays.
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/sliding.hpp"
#include "plugins/backends/passes/rewriter.hpp"

namespace engine {
namespace {

// The terms of a long sum share one gradient, whose readers are not searched again for each.
constexpr size_t most_searched_readers = 64;

// Of a "function" node. Any other gives one that matches nothing.
Instruction instruction_in(const Node& node) {
  return node.is("function") ? Chain::of(node.attributes).instructions[0] : Instruction{};
}

bool can_end_in_activation(const Node& node) {
  return (node.is("conv") || node.is("matmul") || node.is("batch_norm") ||
          node.is("stored_matmul") || node.is("integer_matmul")) &&
         !activation_of(node.attributes);
}

// The function whose gradient the node takes, from its inputs y and dy of one shape.
Activation any_slope_in(const Graph& graph, const Node& node) {
  const Instruction instruction = instruction_in(node);
  const bool matches =
      instruction.gradient && graph.type_of(node.inputs[0]).type == node.results[0].type;
  return matches ? Activation{instruction.function, instruction.parameter} : Activation{};
}

// The same, if it is a simple activation.
Activation slope_in(const Graph& graph, const Node& node) {
  const Activation activation = any_slope_in(graph, node);
  return is_simple_activation(activation.kind) ? activation : Activation{};
}

bool is_plain_pool_gradient(const Node& node) {
  return node.is("max_pool_gradient") && !node.attributes.has("activation");
}

// The depth of a window that can be a FoldedPool's, or 0.
int64_t foldable_planes(const Window& pool) {
  const bool tiles = pool.stride == pool.size && pool.before == Shape(pool.size.size()) &&
                     pool.after == pool.before;
  if (tiles && (pool.size == Shape{2, 2} || pool.size == Shape{1, 2, 2})) {
    return 1;
  }
  return tiles && pool.size == Shape{2, 2, 2} ? 2 : 0;
}

void fold_activation(Rewriter& nodes, NodeId id) {
  const auto [function, gradient, parameter, arguments] = instruction_in(nodes[id]);
  if (function == Function::none || gradient || info_of(function).arguments != 1) {
    return;
  }
  const Value x = nodes[id].inputs[0];
  const Node& before = nodes[x.node];
  // A pool may come before or after a simple activation, but not any other.
  const bool takes_any = !before.is("batch_norm") && !before.attributes.has("pool_planes");
  if (!can_end_in_activation(before) || x.result != 0 || !nodes.is_read_once(x) ||
      before.results[0].type != nodes[id].results[0].type || !run_together(before, nodes[id]) ||
      !(is_simple_activation(function) || takes_any)) {
    return;
  }
  Node fused = before;
  set_activation(fused.attributes, {function, parameter});
  if (!nodes.has_kernel(fused)) {
    return;
  }
  // Its gradient then belongs to that layer too.
  for (const NodeId reader : nodes.readers({id, 0})) {
    if (nodes[reader].layer == nodes[id].layer && nodes[reader].pass != Pass::forward) {
      nodes.graph.nodes[reader].layer = fused.layer;
    }
  }
  nodes.replace(x.node, std::move(fused));
  nodes.remove(id);
  nodes.redirect({id, 0}, x);
}

// Whether a term of a sum has its shape and type, and repeats no element.
bool is_whole(const Rewriter& nodes, Value term, NodeId sum) {
  const ValueType& given = nodes.graph.type_of(term);
  const ValueType& result = nodes[sum].results[0];
  return given.shape == result.shape && given.type == result.type &&
         !nodes[term.node].is("broadcast");
}

// The addend is the last input of each of these ops. The fused node takes the place of the sum.
void fold_addend(Rewriter& nodes, NodeId id) {
  if (instruction_in(nodes[id]).function != Function::add) {
    return;
  }
  const auto [earlier, later] = std::minmax(nodes[id].inputs[0], nodes[id].inputs[1]);
  for (const auto& [term, addend] : {std::pair(later, earlier), std::pair(earlier, later)}) {
    const Node& before = nodes[term.node];
    if (!can_end_in_activation(before) && !before.is("conv_data_gradient") &&
        !before.is("scatter_add")) {
      continue;
    }
    Node fused = before;
    bool fits = term.result == 0 && !fused.inputs.back() && nodes.is_read_once(term) &&
                is_whole(nodes, term, id) && is_whole(nodes, addend, id) &&
                run_together(fused, nodes[id]) &&
                !(fused.is("conv") && fused.attributes.has("pool_planes"));
    for (int32_t result = 1; fits && result < std::ssize(fused.results); ++result) {
      fits = nodes.can_wait_until({term.node, result}, id + 1);
    }
    // Layers that share running values must move them in their order.
    if (!fits || (fused.is("batch_norm") && !nodes.is_read_once(fused.inputs[3]))) {
      continue;
    }
    fused.inputs.back() = addend;
    if (nodes.has_kernel(fused)) {
      for (int32_t result = 1; result < std::ssize(fused.results); ++result) {
        nodes.redirect({term.node, result}, {id, result});
      }
      nodes.remove(term.node);
      nodes.replace(id, std::move(fused));
      return;
    }
  }
}

// Only the winners of a max pool have a gradient. So the gradients of the activation and the bias
// before it are taken on the pooled values, which are fewer, and its input need not be kept.
void move_gradient_before_pool(Rewriter& nodes, NodeId id) {
  const bool is_bias = nodes[id].is("activation_gradient") && !nodes[id].inputs[0] &&
                       !nodes[id].attributes.boolean("last_axis");
  if (!is_bias && !slope_in(nodes.graph, nodes[id])) {
    return;
  }
  Node moved = nodes[id];
  const Value spread = moved.inputs[1];
  if (!is_plain_pool_gradient(nodes[spread.node])) {
    return;
  }
  Node unpool = nodes[spread.node];
  moved.inputs[1] = unpool.inputs[0];
  if (is_bias) {
    nodes.replace(id, std::move(moved));
    return;
  }
  const NodeId pool = unpool.inputs[1].node;
  if (nodes.is_read_once(spread) && nodes[pool].inputs[0] == moved.inputs[0]) {
    moved.inputs[0] = {pool, 0};
    moved.results[0] = nodes[pool].results[0];
    unpool.inputs[0] = spread;
    nodes.replace(spread.node, std::move(moved));
    nodes.replace(id, std::move(unpool));
  }
}

void join_bias_gradient(Rewriter& nodes, NodeId id) {
  if (!nodes[id].is("activation_gradient") || nodes[id].inputs[0]) {
    return;
  }
  const NodeId before = nodes[id].inputs[1].node;
  // Only simple activations go on into the gradients of convolutions and pools.
  const Activation activation = nodes[id].attributes.boolean("last_axis")
                                    ? any_slope_in(nodes.graph, nodes[before])
                                    : slope_in(nodes.graph, nodes[before]);
  if (!activation) {
    return;
  }
  Node fused = nodes[id];
  fused.inputs = nodes[before].inputs;
  fused.results[0] = nodes[before].results[0];
  set_activation(fused.attributes, activation);
  if (nodes.has_kernel(fused)) {
    nodes.replace(before, std::move(fused));
    nodes.remove(id);
    nodes.redirect({id, 1}, {before, 1});
  }
}

// A norm works on a matrix, so a reshape lies between its gradient and the sum with that of the
// residual branch. The fused node takes the norm's place, and the sum's result is that reshape.
void fold_into_norm_gradient(Rewriter& nodes, NodeId id) {
  if (instruction_in(nodes[id]).function != Function::add) {
    return;
  }
  const Value addend = std::ranges::min(nodes[id].inputs);
  const Value term = std::ranges::max(nodes[id].inputs);
  const Value dx = nodes[term.node].is("reshape") ? nodes[term.node].inputs[0] : term;
  Node fused = nodes[dx.node];
  if (!fused.is("normalize_gradient") || dx.result != 0 || fused.inputs.back() ||
      addend.node >= dx.node || !nodes.is_read_once(term) || !nodes.is_read_once(dx) ||
      !is_whole(nodes, term, id) || !is_whole(nodes, addend, id)) {
    return;
  }
  fused.inputs.back() = addend;
  if (nodes.has_kernel(fused)) {
    nodes.replace(dx.node, std::move(fused));
    nodes.remove(id);
    nodes.redirect({id, 0}, term);
  }
}

void fold_pool(Rewriter& nodes, NodeId id) {
  if (!nodes[id].is("max_pool")) {
    return;
  }
  const Value x = nodes[id].inputs[0];
  const Node& conv = nodes[x.node];
  const int64_t planes = foldable_planes(window_of(nodes[id].attributes));
  if (planes == 0 || !conv.is("conv") || conv.attributes.has("pool_planes") || conv.inputs.back() ||
      !nodes.is_read_once(x) || !is_simple_activation(activation_of(conv.attributes).kind) ||
      !run_together(conv, nodes[id])) {
    return;
  }
  Node fused = conv;
  fused.attributes.set("pool_planes", planes);
  fused.results = nodes[id].results;
  if (nodes.has_kernel(fused)) {
    nodes.replace(x.node, std::move(fused));
    nodes.remove(id);
    nodes.redirect({id, 0}, x);
    nodes.redirect({id, 1}, {x.node, 1});
  }
}

// The gradients of an activation and of a bias, as one node makes them on the way to a value.
struct GradientEpilogue {
  NodeId node = -1;  // -1 if there is none
  Activation activation;
  Value y, dy, dbias;
};

// The one that could go into `users` of the value, the first of which would make dbias.
GradientEpilogue epilogue_before(const Rewriter& nodes, Value value,
                                 const std::vector<NodeId>& users, NodeId first) {
  const auto is_of_channels = [](const Node& node) {
    return node.is("activation_gradient") && !node.attributes.boolean("last_axis");
  };
  const Node& before = nodes[value.node];
  GradientEpilogue found{.dy = value};
  if (nodes.has_readers(value, users) && is_of_channels(before) && value.result == 0) {
    found = {value.node,
             activation_of(before.attributes),
             before.inputs[0],
             before.inputs[1],
             {value.node, 1}};
  } else if (const Activation activation = slope_in(nodes.graph, before);
             activation && nodes.has_readers(value, users)) {
    found = {value.node, activation, before.inputs[0], before.inputs[1]};
  } else if (nodes.reader_count(value) <= most_searched_readers) {
    for (const NodeId reader : nodes.readers(value)) {
      if (is_of_channels(nodes[reader]) && !nodes[reader].inputs[0]) {
        found = {reader, {}, {}, value, {reader, 1}};
      }
    }
  }
  return nodes.can_wait_until(found.dbias, first + 1) ? found : GradientEpilogue{.dy = value};
}

// The node that does the epilogue's work has dbias as its second result.
void take_over(Rewriter& nodes, const GradientEpilogue& epilogue, NodeId heir) {
  if (epilogue.node >= 0) {
    nodes.remove(epilogue.node);
    nodes.redirect(epilogue.dbias, {heir, 1});
  }
}

// Both gradients of a convolution take it, or neither.
void fold_into_conv_gradients(Rewriter& nodes, NodeId id) {
  if (!nodes[id].is("conv_weight_gradient") || nodes[id].attributes.has("activation")) {
    return;
  }
  const Value dy = nodes[id].inputs[0];
  if (nodes.reader_count(dy) > most_searched_readers) {
    return;
  }
  std::vector<NodeId> gradients = nodes.readers(dy);
  std::erase_if(gradients, [&](NodeId reader) {
    const Node& node = nodes[reader];
    const bool is_sibling = node.is("conv_data_gradient") && node.layer == nodes[id].layer &&
                            node.pass != Pass::forward && !node.attributes.has("activation") &&
                            std::ranges::count(node.inputs, dy) == 1 && node.inputs[0] == dy;
    return reader != id && !is_sibling;
  });
  const Node& before = nodes[dy.node];
  const int64_t planes = is_plain_pool_gradient(before) && nodes.has_readers(dy, gradients)
                             ? foldable_planes(window_of(before.attributes))
                             : 0;
  const GradientEpilogue epilogue = planes > 0
                                        ? epilogue_before(nodes, before.inputs[0], {dy.node}, id)
                                        : epilogue_before(nodes, dy, gradients, id);
  if (planes == 0 && epilogue.node < 0) {
    return;
  }
  std::vector<Node> fused;
  for (const NodeId gradient : gradients) {
    Node& node = fused.emplace_back(nodes[gradient]);
    set_activation(node.attributes, epilogue.activation);
    node.attributes.set("pool_planes", planes);
    node.inputs[0] = epilogue.dy;
    node.inputs[2] = epilogue.y;
    node.inputs[3] = planes > 0 ? before.inputs[1] : Value{};
    if (gradient == id && epilogue.dbias) {
      node.results[1] = nodes.graph.type_of(epilogue.dbias);
    }
    if (!nodes.has_kernel(node)) {
      return;
    }
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    nodes.replace(gradients[i], std::move(fused[i]));
  }
  if (planes > 0) {
    nodes.remove(dy.node);
  }
  take_over(nodes, epilogue, id);
}

void fold_into_pool_gradient(Rewriter& nodes, NodeId id) {
  if (!is_plain_pool_gradient(nodes[id])) {
    return;
  }
  Node fused = nodes[id];
  const GradientEpilogue epilogue = epilogue_before(nodes, fused.inputs[0], {id}, id);
  set_activation(fused.attributes, epilogue.activation);
  fused.inputs[0] = epilogue.dy;
  fused.inputs[2] = epilogue.y;
  fused.results[1] = epilogue.dbias ? nodes.graph.type_of(epilogue.dbias) : ValueType{};
  if (epilogue.node >= 0 && nodes.has_kernel(fused)) {
    nodes.replace(id, std::move(fused));
    take_over(nodes, epilogue, id);
  }
}

// A residual branch reads the activation's gradient too, which is then the fourth result.
void fold_into_batch_norm_gradient(Rewriter& nodes, NodeId id) {
  if (!nodes[id].is("batch_norm_gradient")) {
    return;
  }
  Node fused = nodes[id];
  const Value dy = fused.inputs[4];
  const Activation activation = slope_in(nodes.graph, nodes[dy.node]);
  if (!activation || !nodes.can_wait_until(dy, id)) {
    return;
  }
  set_activation(fused.attributes, activation);
  fused.inputs[4] = nodes[dy.node].inputs[1];
  fused.inputs[5] = nodes[dy.node].inputs[0];
  fused.results[3] = nodes.is_read_once(dy) ? ValueType{} : fused.results[0];
  if (nodes.has_kernel(fused)) {
    nodes.replace(id, std::move(fused));
    nodes.remove(dy.node);
    nodes.redirect(dy, {id, 3});
  }
}

}  // namespace

Graph fuse_epilogues(Graph graph, const HasKernel& has_kernel) {
  Rewriter nodes(graph, has_kernel);
  using Fusion = void (*)(Rewriter&, NodeId);
  const auto sweep = [&nodes](std::initializer_list<Fusion> rules) {
    for (NodeId id = 0; id < nodes.size(); ++id) {
      for (const Fusion rule : rules) {
        rule(nodes, id);
      }
    }
  };
  // Each sweep clears the way for the next.
  sweep({fold_activation});
  sweep({move_gradient_before_pool, join_bias_gradient});
  sweep({fold_pool, fold_into_conv_gradients});
  sweep({fold_into_pool_gradient, fold_into_batch_norm_gradient});
  sweep({fold_into_norm_gradient, fold_addend, fold_activation});
  return prune(std::move(graph));
}

}  // namespace engine
