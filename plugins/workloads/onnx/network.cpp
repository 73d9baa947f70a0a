#include "plugins/workloads/onnx/network.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "plugins/workloads/onnx/fields.hpp"
#include "plugins/workloads/onnx/scope.hpp"

namespace onnx_model {
namespace {

// The name of what a final Softmax or LogSoftmax over the classes reads, or else of the output.
std::string_view logits_name(const ModelFile& file, int64_t rank, int64_t class_axis) {
  std::string_view name = file.graph().output(0).name();
  const Nodes nodes = needed_nodes(file.graph());
  for (const onnx::NodeProto* node : std::views::reverse(nodes)) {
    if (node->output(0) != name || node->input().empty()) {
      continue;
    }
    const int64_t usual_axis = file.opset() < 13 ? 1 : -1;
    const int64_t axis = node->attribute().empty() ? usual_axis : node->attribute(0).i();
    if ((node->op_type() == "Softmax" || node->op_type() == "LogSoftmax") &&
        axis_among(axis, rank) == class_axis) {
      return node->input(0);
    }
    if (node->op_type() != "Identity") {
      break;
    }
    name = node->input(0);
  }
  return name;
}

void add_loss(Scope& scope, const Declaration& declared, const Value& output) {
  if (output.sequence || output.kind != Kind::real || output.rank() < 2) {
    throw pb::Unsupported(std::format(
        "training needs a classifier, whose first output has reals for each sample and class, but "
        "'{}' is {} of {}",
        declared.name, pb::to_string(output.shape), name_of_type(declared.data_type)));
  }
  constexpr int64_t ignored_label = -100;  // as in PyTorch
  const auto axis = static_cast<int64_t>(class_axis_among(output.shape.size()));
  Builder& builder = scope.import.builder;
  const Value logits = scope.value_of(logits_name(scope.import.file, output.rank(), axis));
  pb::Graph& graph = builder.graph;
  graph.minimize(
      graph.softmax_cross_entropy(builder.node_of(logits), graph.input("target"),
                                  pb::Spec("loss").axis(axis).ignored_label(ignored_label)));
}

void add_output(Builder& builder, const std::string& name, const Value& value, bool finite) {
  if (value.sequence) {
    for (size_t i = 0; i < value.sequence->size(); ++i) {
      add_output(builder, std::format("{}.{}", name, i), (*value.sequence)[i], finite);
    }
  } else if (value.is_empty()) {
    builder.graph.note(std::format("the output '{}' is {}, with no elements, and is left out", name,
                                   pb::to_string(value.shape)));
  } else {
    builder.graph.op("output", {builder.node_of(value)},
                     pb::Spec().set("name", name).set("finite", finite));
  }
}

void note_conversions(Import& import, const Signature& signature) {
  std::set<int32_t> types = import.stored_types;
  for (const Declaration& input : signature.inputs) {
    types.insert(input.data_type);
  }
  for (const int32_t type : types) {
    if (type != onnx::TensorProto::FLOAT && kind_of_type(type) == Kind::real) {
      import.builder.graph.note("the file has tensors of " + name_of_type(type) +
                                ", but the case computes in its own precision");
    }
  }
}

}  // namespace

void describe_network(pb::Graph graph, ModelFile& file, const Choices& choices) {
  check_support(file);
  const Signature signature(file, choices.lengths);
  Import import(file, graph);
  import.builder.trains = choices.trains;
  import.builder.allows_nan = !choices.finite_outputs;
  Scope scope(import);
  Lengths lengths = choices.lengths;
  const Values inputs = read_inputs(import.builder, signature, lengths);
  for (size_t i = 0; i < inputs.size(); ++i) {
    scope.bind(signature.inputs[i].info->name(), inputs[i]);
  }
  Values outputs;
  try {
    outputs = scope.run(file.graph());
  } catch (const pb::Error& error) {
    throw lengths.empty() ? error
                          : pb::Error(std::format("{} (with {}; model.dimensions sets them)",
                                                  error.what(), lengths_text(lengths)),
                                      error.status());
  }
  std::set<std::string> named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const std::string& name = signature.outputs[i].name; named.insert(name).second) {
      add_output(import.builder, name, outputs[i], choices.finite_outputs);
    }
  }
  if (choices.trains) {
    add_loss(scope, signature.outputs[0], outputs[0]);
  }
  if (!lengths.empty()) {
    graph.note("the model's open dimensions are " + lengths_text(lengths));
  }
  note_conversions(import, signature);
  if (!inputs.empty() && signature.inputs[0].table_rows > 0 && inputs[0].rank() == 2 &&
      signature.inputs[0].batch_axis == 0 && !inputs[0].is_empty()) {
    graph.count_tokens(inputs[0].shape[1]);
  }
}

}  // namespace onnx_model
