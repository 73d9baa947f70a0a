// Describes the network of an ONNX file.
#pragma once

#include "plugins/workloads/onnx/signature.hpp"

namespace onnx_model {

// With `trains`, its first output is taken as a classifier's, and gets a loss.
void describe_network(pb::Graph graph, ModelFile& file, const Lengths& chosen, bool trains);

}  // namespace onnx_model
