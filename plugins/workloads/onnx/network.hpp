// Describes the network of an ONNX file.
#pragma once

#include "plugins/workloads/onnx/signature.hpp"

namespace onnx_model {

struct Choices {
  Lengths lengths;
  bool trains;  // its first output is then taken as a classifier's, and gets a loss
  bool finite_outputs;
};

void describe_network(pb::Graph graph, ModelFile& file, const Choices& choices);

}  // namespace onnx_model
