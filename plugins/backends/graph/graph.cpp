#include "plugins/backends/graph/graph.hpp"

#include <array>

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

// It is filled while the library loads, and only read after that.
std::map<std::string, Op, std::less<>>& op_table() {
  static std::map<std::string, Op, std::less<>> table;
  return table;
}

void add_op(const Op& op) {
  op_table().emplace(op.name, op);
}

}  // namespace

Registration::Registration(Op (*make)()) noexcept {
  add_op(make());
}

Registration::Registration(std::vector<Op> (*make)()) noexcept {
  for (const Op& op : make()) {
    add_op(op);
  }
}

const std::map<std::string, Op, std::less<>>& all_ops() {
  return op_table();
}

const Op& op_named(std::string_view name) {
  const auto found = all_ops().find(name);
  if (found == all_ops().end()) {
    throw pb::Unsupported("there is no op '" + std::string(name) + "'");
  }
  return found->second;
}

const char* name_of(Pass pass) {
  constexpr std::array names{"forward", "backward", "backward_data", "backward_weights", "exchange",
                             "update",  "decode",   "prefill",       "prepare"};
  return names.at(static_cast<size_t>(pass));
}

ColumnSource columns_of(const Weight& weight) {
  if (!weight.depth_first) {
    return [source = weight.source, depth = weight.matrix().depth](int64_t first, int64_t count,
                                                                   float* values) {
      source(first * depth, count * depth, values);
    };
  }
  return [source = weight.source, matrix = weight.matrix(), whole = std::vector<float>()](
             int64_t first, int64_t count, float* values) mutable {
    if (whole.empty()) {
      whole.resize(matrix.columns * matrix.depth);
      source(0, std::ssize(whole), whole.data());
    }
    for (int64_t step = 0; step < matrix.depth; ++step) {
      for (int64_t i = 0; i < count; ++i) {
        values[i * matrix.depth + step] = whole[step * matrix.columns + first + i];
      }
    }
  };
}

bool Node::is(std::string_view op_name) const {
  return op != nullptr && op->name == op_name;
}

const Node& Graph::behind_views(Value value) const {
  const Node* node = &producer(value);
  while (node->is("reshape") || node->is("transpose") || node->is("slice") ||
         node->is("broadcast")) {
    node = &producer(node->inputs[0]);
  }
  return *node;
}

Call Graph::call_of(const Node& node, const Formats& formats) const {
  BufferId buffers = 0;
  const auto tensor_of = [&](const ValueType& value) {
    const Layout layout = value.shape.size() > 2 ? formats.layout : Layout::planar;
    return value ? Tensor{value.shape, value.type, layout, buffers++} : Tensor{};
  };
  Call call{node.op, node.attributes};
  for (const Value input : node.inputs) {
    call.inputs.push_back(input ? tensor_of(type_of(input)) : Tensor{});
  }
  for (const ValueType& result : node.results) {
    call.results.push_back(tensor_of(result));
  }
  return call;
}

Values Builder::add(std::string_view op, Values inputs, Attributes attributes,
                    std::vector<ValueType> results) {
  Values values;
  for (const ValueType& result : results) {
    if (result.shape.size() > most_axes) {
      throw pb::Error("a value may have " + std::to_string(most_axes) + " axes, but one would be " +
                      pb::to_string(result.shape));
    }
    pb::element_count(result.shape);
    values.push_back(
        result ? Value{static_cast<NodeId>(graph.nodes.size()), static_cast<int32_t>(values.size())}
               : Value{});
  }
  graph.nodes.push_back(
      {&op_named(op), layer, pass, std::move(attributes), std::move(inputs), std::move(results)});
  return values;
}

}  // namespace engine
