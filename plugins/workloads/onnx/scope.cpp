#include "plugins/workloads/onnx/scope.hpp"

#include <format>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace onnx_model {
namespace {

using plugbench::in_quotes;

// The shapes that a node was given, for a message about it.
std::string shapes_text(const Values& inputs) {
  constexpr size_t most_shown = 6;
  std::vector<std::string> shapes;
  for (const Value& input : std::span(inputs).first(std::min(inputs.size(), most_shown))) {
    shapes.push_back(!input ? "none"
                            : (input.sequence ? "a sequence" : pb::to_string(input.shape)));
  }
  return shapes.empty() ? "" : " on " + plugbench::joined(shapes);
}

}  // namespace

Import::Import(ModelFile& parsed, pb::Graph graph) : file(parsed), builder(graph) {
  // Enough for any operator that is written in a fixed number of ops.
  constexpr int64_t ops_for_a_node = 32;
  builder.allow_steps(ops_for_a_node * (file.graph().node_size() + file.graph().input_size() +
                                        int64_t{file.graph().output_size()}));
}

Value Import::value_of(const onnx::TensorProto& tensor, const std::string& name) {
  std::shared_ptr<Initializer>& kept = initializers[&tensor];
  if (!kept) {
    kept = std::make_shared<Initializer>(plugbench::printable(name), file.stored(tensor));
    stored_types.insert(tensor.data_type());
  }
  Value value{&builder, kept->tensor->shape, kept->tensor->kind};
  value.initializer = value.is_empty() ? nullptr : kept;
  return value;
}

std::map<std::string, int64_t> unsupported_operators(const ModelFile& file) {
  std::map<std::string, int64_t> counts = count_operators(file);
  std::erase_if(counts, [](const auto& entry) { return all_operators().contains(entry.first); });
  return counts;
}

std::string list_of(const std::map<std::string, int64_t>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) {
    parts.push_back(std::format("{} ({})", plugbench::printable(name), count));
  }
  return plugbench::joined(parts);
}

void check_support(const ModelFile& file) {
  if (const auto missing = unsupported_operators(file); !missing.empty()) {
    throw pb::Unsupported("these operators are not supported: " + list_of(missing));
  }
  // Before 7, broadcasting had other rules. The operators' later versions may have anything.
  constexpr int64_t oldest = 7;
  constexpr int64_t newest = 27;
  if (file.opset() < oldest || file.opset() > newest) {
    throw pb::Unsupported(std::format(
        "its opset {} is not supported; export it with one from 11 to 23", file.opset()));
  }
  if (!file.graph().sparse_initializer().empty()) {
    throw pb::Unsupported("sparse initializers are not supported");
  }
}

void Scope::bind(std::string_view name, Value value) {
  if (!name.empty()) {
    values_.insert_or_assign(name, std::move(value));
  }
}

Value Scope::value_of(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) {
    return found->second;
  }
  if (const auto found = initializers_.find(name); found != initializers_.end()) {
    return import.value_of(*found->second, found->second->name());
  }
  if (outer_ == nullptr) {
    throw pb::Error("no node, input or initializer gives the value " + in_quotes(name));
  }
  return outer_->value_of(name);
}

template <class Body>
void Scope::translate_all(const Body& body) {
  constexpr int deepest = 32;
  if (++import.depth > deepest) {
    throw pb::Error(std::format("its graphs and functions nest over {} deep", deepest));
  }
  auto [order, is_new] = import.orders.try_emplace(&body);
  const Nodes& nodes = is_new ? order->second = needed_nodes(body) : order->second;
  const std::string layer = import.builder.layer;
  import.builder.count_step();
  for (const onnx::NodeProto* node : nodes) {
    translate(*node);
  }
  import.builder.layer = layer;
  --import.depth;
}

Values Scope::run(const onnx::GraphProto& graph) {
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    initializers_[initializer.name()] = &initializer;
  }
  translate_all(graph);
  Values outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    outputs.push_back(value_of(output.name()));
    if (!outputs.back()) {
      throw pb::Error("the output " + in_quotes(output.name()) + " is an input that was left out");
    }
  }
  return outputs;
}

Values Scope::run_within(const onnx::GraphProto& graph, const Values& arguments) {
  if (std::ssize(arguments) != graph.input_size()) {
    throw pb::Error(std::format("its graph takes {}, but is given {}",
                                plugbench::counted(graph.input_size(), "input"), arguments.size()));
  }
  Scope inner(import);
  inner.opset_ = opset_;
  inner.outer_ = this;
  inner.prefix_ = prefix_;
  inner.function_attributes_ = function_attributes_;
  for (int i = 0; i < graph.input_size(); ++i) {
    inner.bind(graph.input(i).name(), arguments[i]);
  }
  return inner.run(graph);
}

Values Scope::call(const onnx::FunctionProto& function, Attributes attributes,
                   const Values& arguments) {
  Scope inner(import);
  inner.prefix_ = import.builder.layer + "/";
  inner.function_attributes_ = std::move(attributes);
  for (const onnx::AttributeProto& fallback : function.attribute_proto()) {
    inner.function_attributes_.emplace(fallback.name(), &fallback);
  }
  for (int i = 0; i < function.input_size(); ++i) {
    inner.bind(function.input(i), i < std::ssize(arguments) ? arguments[i] : Value{});
  }
  inner.translate_all(function);
  Values outputs;
  for (const std::string& output : function.output()) {
    outputs.push_back(inner.value_of(output));
  }
  return outputs;
}

Attributes Scope::attributes_of(const onnx::NodeProto& node) const {
  Attributes attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (const auto given = function_attributes_.find(attribute.ref_attr_name());
               given != function_attributes_.end()) {
      attributes[attribute.name()] = given->second;
    }
  }
  return attributes;
}

void Scope::translate(const onnx::NodeProto& node) {
  const std::string layer = import.builder.layer = prefix_ + name_of(node);
  Values inputs;
  const auto subject = [&] {
    return plugbench::printable(node.op_type()) + " " + in_quotes(layer) + shapes_text(inputs);
  };
  naming(subject, [&] {
    import.builder.count_step();
    for (const std::string& name : node.input()) {
      inputs.push_back(name.empty() ? Value{} : value_of(name));
    }
    Values outputs;
    if (const onnx::FunctionProto* function = import.file.function_of(node)) {
      outputs = call(*function, attributes_of(node), inputs);
    } else {
      std::vector<bool> named;
      for (const std::string& name : node.output()) {
        named.push_back(!name.empty());
      }
      // A graph that a function is given, or has as a default, was not there to be checked.
      const auto found = all_operators().find(node.op_type());
      if (found == all_operators().end() || !is_standard_domain(node.domain())) {
        throw pb::Unsupported("this operator is not supported");
      }
      Operation operation(*this, attributes_of(node), inputs, std::move(named));
      outputs = found->second(operation);
      operation.refuse_unread();
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (i < std::ssize(outputs) && outputs[i]) {
        bind(node.output(i), outputs[i]);
      } else if (!node.output(i).empty()) {
        throw pb::Unsupported("its output " + in_quotes(node.output(i)) + " is not supported");
      }
    }
  });
}

}  // namespace onnx_model
