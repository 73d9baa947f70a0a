#include "plugins/workloads/onnx/signature.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "core/base/text/number.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "plugins/workloads/onnx/node_order.hpp"

namespace onnx_model {
namespace {

bool is_named_batch(const Dimension& dimension) {
  return plugbench::lower_case(dimension.name).starts_with("batch");
}

bool is_named_sequence(const Dimension& dimension) {
  return plugbench::lower_case(dimension.name).starts_with("seq");
}

// The values whose second axis a recurrent layer takes as its batch, as PyTorch's do by default.
std::set<std::string_view> recurrent_operands(const onnx::GraphProto& graph) {
  const std::set<std::string_view> recurrent{"GRU", "LSTM", "RNN"};
  const std::set<std::string_view> keeping_axes{"Cast", "Dropout", "Identity", "MatMul", "Relu",
                                                "Add",  "Mul",     "Slice",    "Tanh"};
  std::set<std::string_view> names;
  const Nodes nodes = needed_nodes(graph);
  for (const onnx::NodeProto* node : std::views::reverse(nodes)) {
    const auto add = [&](int input) {
      if (input < node->input_size() && !node->input(input).empty()) {
        names.insert(node->input(input));
      }
    };
    const auto sets = [&](std::string_view name) {
      return std::ranges::any_of(node->attribute(), [&](const onnx::AttributeProto& attribute) {
        return attribute.name() == name && attribute.i() != 0;
      });
    };
    const bool leads_there = names.contains(node->output(0));
    if (recurrent.contains(node->op_type()) && !sets("layout")) {
      std::ranges::for_each(std::array{0, 5, 6}, add);  // the sequence and the first states
    } else if (leads_there && keeping_axes.contains(node->op_type())) {
      add(0);
    } else if (leads_there && node->op_type() == "Gather" && !sets("axis")) {
      add(1);
    }
  }
  return names;
}

// The first input's batch is its first axis, unless another is named so, or time comes first.
// Another input has one if it names the same dimension, or if its first axis could be nothing else:
// exporters often give each input's batch a name of its own.
void find_batch_axes(Signature& signature, const ModelFile& file, const Lengths& chosen) {
  const std::set<std::string_view> recurrent = recurrent_operands(file.graph());
  std::set<std::string> later_names;
  for (const Declaration& input : signature.inputs) {
    for (size_t axis = 1; axis < input.dimensions.size(); ++axis) {
      later_names.insert(input.dimensions[axis].name);
    }
  }
  const Dimension* batch = nullptr;
  for (Declaration& input : signature.inputs) {
    const std::vector<Dimension>& all = input.dimensions;
    const auto named = std::ranges::find_if(all, [&](const Dimension& each) {
      return is_named_batch(each) || (batch != nullptr && !each.length && each.name == batch->name);
    });
    if (named != all.end()) {
      input.batch_axis = named - all.begin();
    } else if (all.size() > 1 && all[1].length != 0 && !chosen.contains(all[1].name) &&
               (recurrent.contains(input.info->name()) ||
                (batch == nullptr && is_named_sequence(all[0]) && !all[1].length))) {
      input.batch_axis = 1;
    } else if (all.empty() || all[0].length == 0 || chosen.contains(all[0].name) ||
               is_named_sequence(all[0])) {
      continue;
    } else if (batch == nullptr || (all[0].length == batch->length &&
                                    (all[0].length || !later_names.contains(all[0].name)))) {
      input.batch_axis = 0;
    }
    if (batch == nullptr && input.batch_axis) {
      batch = &all[*input.batch_axis];
    }
  }
  signature.fixed_batch = batch != nullptr ? batch->length : std::nullopt;
}

// The length of each constant of the shape [1, N], by its name.
std::unordered_map<std::string_view, int64_t> constant_rows(const onnx::GraphProto& graph) {
  std::unordered_map<std::string_view, int64_t> rows;
  const auto add = [&rows](std::string_view name, const onnx::TensorProto& tensor) {
    if (tensor.dims_size() == 2 && tensor.dims(0) == 1 && tensor.dims(1) > 1) {
      rows[name] = tensor.dims(1);
    }
  };
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    add(tensor.name(), tensor);
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() == "Constant" && node.attribute_size() == 1 && node.output_size() == 1) {
      add(node.output(0), node.attribute(0).t());
    }
  }
  return rows;
}

// Follows each input through the nodes that only rearrange it. A table of positions is one whose
// rows are picked by a slice of a constant that has a number for each of them.
void find_tables(Signature& signature, const ModelFile& file) {
  const std::set<std::string_view> rearranging{"Cast",     "Expand",    "Flatten",
                                               "Identity", "Reshape",   "Slice",
                                               "Squeeze",  "Transpose", "Unsqueeze"};
  std::unordered_map<std::string_view, int64_t> tables;
  for (const onnx::TensorProto& tensor : file.graph().initializer()) {
    if (tensor.dims_size() == 2) {
      tables[tensor.name()] = tensor.dims(0);
    }
  }
  std::unordered_map<std::string_view, Declaration*> origins;
  for (Declaration& input : signature.inputs) {
    origins[input.info->name()] = &input;
  }
  const std::unordered_map<std::string_view, int64_t> constants = constant_rows(file.graph());
  std::unordered_map<std::string_view, int64_t> sliced_from;
  for (const onnx::NodeProto* node : needed_nodes(file.graph())) {
    const bool picks_rows = node->op_type() == "Gather" && node->input_size() == 2 &&
                            tables.contains(node->input(0)) &&
                            (node->attribute().empty() || node->attribute(0).i() == 0);
    if (node->op_type() == "Slice" && !node->input().empty() &&
        constants.contains(node->input(0))) {
      sliced_from[node->output(0)] = constants.at(node->input(0));
    } else if (picks_rows && sliced_from.contains(node->input(1)) &&
               sliced_from.at(node->input(1)) == tables.at(node->input(0))) {
      signature.most_tokens = tables.at(node->input(0));
    }
    if (node->input().empty() || !origins.contains(node->input(picks_rows ? 1 : 0))) {
      continue;
    }
    Declaration* origin = origins.at(node->input(picks_rows ? 1 : 0));
    if (picks_rows) {
      const int64_t rows = tables.at(node->input(0));
      origin->table_rows = origin->table_rows > 0 ? std::min(origin->table_rows, rows) : rows;
    } else if (rearranging.contains(node->op_type())) {
      origins[node->output(0)] = origin;
    }
  }
}

void check_chosen(const Signature& signature, const Lengths& chosen) {
  std::set<std::string> open;
  for (const Declaration& input : signature.inputs) {
    for (size_t axis = 0; axis < input.dimensions.size(); ++axis) {
      const Dimension& dimension = input.dimensions[axis];
      if (axis == input.batch_axis && chosen.contains(dimension.name)) {
        throw pb::Error("'" + dimension.name + "' is the batch, so set batch_size in its place");
      }
      if (axis != input.batch_axis && !dimension.length) {
        open.insert(dimension.name);
      }
    }
  }
  for (const auto& [name, length] : chosen) {
    if (!open.contains(name)) {
      throw pb::Error("model.dimensions sets " + plugbench::in_quotes(name) +
                      ", but no input has such an open dimension" +
                      plugbench::suggestion(name, {open.begin(), open.end()}));
    }
  }
}

}  // namespace

Declaration::Declaration(const onnx::ValueInfoProto& declared)
    : info(&declared),
      name(plugbench::printable(declared.name())),
      data_type(declared.type().tensor_type().elem_type()),
      has_shape(declared.type().tensor_type().has_shape()) {
  for (const onnx::TensorShapeProto::Dimension& given : info->type().tensor_type().shape().dim()) {
    // Some exporters write -1 for an open length, and "?" for its name.
    if (given.has_dim_value() && given.dim_value() >= 0) {
      dimensions.push_back({given.dim_value()});
    } else if (given.dim_param().empty() || given.dim_param() == "?") {
      dimensions.push_back({{}, std::format("{}:{}", name, dimensions.size())});
    } else {
      dimensions.push_back({{}, plugbench::printable(given.dim_param())});
    }
  }
}

std::string Declaration::shape_text() const {
  std::vector<std::string> parts;
  parts.reserve(dimensions.size());
  for (const Dimension& dimension : dimensions) {
    parts.push_back(dimension.length ? std::to_string(*dimension.length) : dimension.name);
  }
  return has_shape ? "[" + plugbench::joined(parts) + "]" : "any shape";
}

Signature::Signature(const ModelFile& file, const Lengths& chosen) {
  std::set<std::string_view> given;
  for (const onnx::TensorProto& initializer : file.graph().initializer()) {
    given.insert(initializer.name());
  }
  for (const onnx::ValueInfoProto& input : file.graph().input()) {
    if (given.insert(input.name()).second) {
      inputs.emplace_back(input);
    }
  }
  for (const onnx::ValueInfoProto& output : file.graph().output()) {
    outputs.emplace_back(output);
  }
  if (outputs.empty()) {
    throw pb::Error("its graph has no output");
  }
  find_batch_axes(*this, file, chosen);
  find_tables(*this, file);
  check_chosen(*this, chosen);
}

Lengths parse_lengths(const std::string& text) {
  Lengths lengths;
  for (const std::string& part : plugbench::split(text, ",;")) {
    // A name may hold a colon, as those that stand in for missing ones do.
    const size_t mark = part.find_last_of("=:");
    const std::string name = plugbench::trimmed(part.substr(0, mark));
    const std::string number = mark < part.size() ? plugbench::trimmed(part.substr(mark + 1)) : "";
    if (name.empty() && number.empty()) {
      continue;
    }
    const int64_t length = plugbench::parse_integer(number).value_or(-1);
    if (length < 0) {
      throw pb::Error("model.dimensions must be like \"sequence=128, height=224\", but has " +
                      plugbench::in_quotes(plugbench::trimmed(part)));
    }
    if (!lengths.emplace(name, length).second) {
      throw pb::Error("model.dimensions sets " + plugbench::in_quotes(name) + " twice");
    }
  }
  return lengths;
}

std::string lengths_text(const Lengths& lengths) {
  std::vector<std::string> parts;
  parts.reserve(lengths.size());
  for (const auto& [name, length] : lengths) {
    parts.push_back(std::format("{}={}", name, length));
  }
  return plugbench::joined(parts);
}

}  // namespace onnx_model
