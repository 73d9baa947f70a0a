// Which nodes of a graph or a function its outputs need, and in what order.
#pragma once

#include "plugins/workloads/onnx/model_file.hpp"

namespace onnx_model {

using Nodes = std::vector<const onnx::NodeProto*>;

// As the file names it, or else after its first output. Safe to print.
std::string name_of(const onnx::NodeProto& node);

// Each comes after those that it reads, and otherwise in the file's order. Throws for a cycle, and
// for a value that two nodes give.
Nodes needed_nodes(const onnx::GraphProto& graph);
Nodes needed_nodes(const onnx::FunctionProto& function);

// How many nodes of each operator the model needs, also in the graphs and functions within it.
// One of another domain than the standard's is named DOMAIN.NAME.
std::map<std::string, int64_t> count_operators(const ModelFile& file);

}  // namespace onnx_model
