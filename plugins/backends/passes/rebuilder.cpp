#include "plugins/backends/passes/rebuilder.hpp"

#include <algorithm>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// Exports hold no longer runs, and a search without end would make loading quadratic.
constexpr size_t most_views = 8;
// About a second's work, and enough for the masks of 1,024 tokens.
constexpr int64_t most_known_elements = int64_t{1} << 23;

Value first_that_stands(Rebuilder& g, Value root, const std::vector<Rule>& rules,
                        const HasKernel& has_kernel) {
  const auto can_run = [&](const Node& node) {
    return !node.op->needs_kernel || has_kernel(g.graph, node);
  };
  for (const Rule& rule : rules) {
    g.layer = g[root].layer;
    g.pass = g[root].pass;
    const auto first_added = std::ssize(g.graph.nodes);
    const Value found = rule(g, root);
    if (found && g.shape(found) == g.shape(root) &&
        is_real(g.type(found)) == is_real(g.type(root)) &&
        std::all_of(g.graph.nodes.begin() + first_added, g.graph.nodes.end(), can_run)) {
      return found;
    }
  }
  return root;
}

}  // namespace

Graph rebuild(Graph graph, const Formats& formats, const HasKernel& has_kernel, bool training,
              const std::vector<Rule>& rules) {
  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<int64_t> readers(nodes.size());
  for (const Node& node : nodes) {
    for (const Value input : node.inputs) {
      if (input) {
        ++readers[input.node];
      }
    }
  }
  Rebuilder g(graph, formats, training);
  std::vector<NodeId> copies;
  Values firsts;  // what stands for each node's first result
  for (Node& node : nodes) {
    for (Value& input : node.inputs) {
      if (input) {
        input = input.result == 0 ? firsts[input.node] : Value{copies[input.node], input.result};
      }
    }
    const bool has_value = !node.results.empty() && node.results[0] && !node.is_loss();
    const Value root = g.append(std::move(node));
    firsts.push_back(has_value ? first_that_stands(g, root, rules, has_kernel) : root);
    g.count_readers(firsts.back(), readers[copies.size()] - 1);
    copies.push_back(root.node);
  }
  return drop_unneeded(std::move(graph));
}

Pattern bind(Value& taken) {
  return [&taken](Value value) { return static_cast<bool>(taken = value); };
}

Pattern same(const Value& taken) {
  return [&taken](Value value) { return value == taken; };
}

Rebuilder::Rebuilder(Graph& growing, const Formats& chosen, bool trains)
    : Builder(growing, chosen), training(trains), known_(growing, chosen, most_known_elements) {}

Value Rebuilder::append(Node node) {
  // A rule may have changed the precision of what it views.
  if (is_view(node)) {
    node.results[0].type = type(node.inputs[0]);
  }
  graph.nodes.push_back(std::move(node));
  return {static_cast<NodeId>(graph.nodes.size()) - 1};
}

Rebuilder::Facts& Rebuilder::facts_of(Value value) {
  while (std::ssize(facts_) <= value.node) {
    const Node& node = graph.nodes[facts_.size()];
    Facts facts{node.is("function") ? Chain::of(node.attributes).instructions[0].function
                                    : Function::constant,
                node.is("parameter")};
    for (const Value each : node.inputs) {
      facts.weighted = facts.weighted || (each && facts_[each.node].weighted);
    }
    facts_.push_back(facts);
    fixed_.push_back(keeps_its_value(node, fixed_));
  }
  return facts_[value.node];
}

bool Rebuilder::is(Value value, std::string_view op) const {
  return value.result == 0 && (*this)[value].is(op) && (*this)[value].pass == pass;
}

Function Rebuilder::function(Value value) {
  return (*this)[value].pass == pass ? facts_of(value).function : Function::constant;
}

bool Rebuilder::is_fixed(Value value) {
  facts_of(value);
  return fixed_[value.node];
}

Value Rebuilder::unbroadcast(Value value) const {
  for (size_t i = 0; i < most_views && (*this)[value].is("broadcast"); ++i) {
    value = input(value, 0);
  }
  return value;
}

std::optional<double> Rebuilder::number(Value value) const {
  value = unbroadcast(value);
  if (!(*this)[value].is("constant") || count(value) != 1) {
    return std::nullopt;
  }
  return (*this)[value].attributes.reals("values")[0];
}

const std::vector<double>* Rebuilder::elements(Value value) {
  if (!is_fixed(value) || facts_of(value).weighted) {
    return nullptr;
  }
  try {
    return known_.of(value);
  } catch (const pb::Error&) {
    // It is too large, or has a fault that its kernel will report with its layer.
    return nullptr;
  }
}

std::optional<std::pair<Value, double>> Rebuilder::scaling(Value value) {
  const bool divides = function(value) == Function::divide;
  for (size_t side = divides ? 1 : 0;
       side < 2 && (divides || function(value) == Function::multiply); ++side) {
    const Value other = input(value, 1 - side);
    const std::optional<double> given = number(input(value, side));
    if (given && std::isnormal(*given) && shape(other) == shape(value) && is_real(type(other))) {
      return std::pair(other, divides ? 1 / *given : *given);
    }
  }
  return std::nullopt;
}

Pattern Rebuilder::of(Function wanted, std::vector<Pattern> arguments) {
  using enum Function;
  const bool commutes =
      wanted == Function::add || wanted == multiply || wanted == maximum || wanted == minimum;
  return [this, wanted, commutes, parts = std::move(arguments)](Value value) {
    if (function(value) != wanted) {
      return false;
    }
    const Values& given = (*this)[value].inputs;
    size_t fitting = 0;
    while (fitting < parts.size() && parts[fitting](given[fitting])) {
      ++fitting;
    }
    return fitting == parts.size() || (commutes && parts[0](given[1]) && parts[1](given[0]));
  };
}

Pattern Rebuilder::exactly(double wanted) const {
  return [this, wanted](Value value) { return number(value) == wanted; };
}

Views Rebuilder::views_of(Value value) const {
  Views views{value};
  while (views.steps.size() < most_views &&
         (is(views.base, "reshape") || is(views.base, "transpose"))) {
    views.steps.insert(views.steps.begin(), views.base);
    views.base = input(views.base, 0);
  }
  return views;
}

bool Rebuilder::is_read_once(const Views& views) {
  return is_read_once(views.base) &&
         std::ranges::all_of(views.steps, [this](Value step) { return is_read_once(step); });
}

Value Rebuilder::replay(const Views& views, Value base) {
  for (const Value step : views.steps) {
    Node node = (*this)[step];
    node.inputs = {base};
    base = append(std::move(node));
  }
  return base;
}

std::optional<Tensor> Rebuilder::strides_of(const Views& views) const {
  std::optional<Tensor> view = Tensor{shape(views.base), pb::float32};
  for (const Value step : views.steps) {
    if (view && is(step, "reshape")) {
      view = view->try_reshape(shape(step));
    } else if (view) {
      const Shape before = view->strides();
      Shape strides = (*this)[step].attributes.integers("order");
      std::ranges::transform(strides, strides.begin(), [&](int64_t axis) { return before[axis]; });
      view = view->viewed(shape(step), strides);
    }
  }
  return view;
}

Value Rebuilder::along(const Views& views, size_t axis, Value operand) {
  operand = unbroadcast(operand);
  const int64_t length = shape(views.base)[axis];
  if (!is_fixed(operand) || !is_real(type(operand)) || count(operand) != length) {
    return {};
  }
  const std::optional<Tensor> view = strides_of(views);
  const Shape& own = shape(operand);
  if (!view || own.size() > view->shape.size()) {
    return {};
  }
  // The operand's longer axes must be the digits of the place along `axis`.
  int64_t stride = row_major_strides(shape(views.base))[axis];
  for (size_t i = own.size(), at = view->shape.size(); i-- > 0; stride *= own[i]) {
    --at;
    if (own[i] > 1 && (own[i] != view->shape[at] || view->strides()[at] != stride)) {
      return {};
    }
  }
  return reshape(*this, operand, {length});
}

}  // namespace engine
