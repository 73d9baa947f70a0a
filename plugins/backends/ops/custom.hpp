// A layer whose kernels come from a plugin.
//
// The op "custom" takes the layer's inputs, parameters and states, and gives its outputs and
// `saved`. The op "custom_gradient" takes all of those and the outputs' gradients, and gives the
// gradients of the inputs and of the parameters. Where the layer ends in the loss, training runs
// only the second, which then takes no output, no `saved` and no gradient.
#pragma once

#include <plugbench/abi/layer.h>

#include "plugins/backends/graph/definition.hpp"

namespace engine {

struct LayerInput {
  Shape shape;
  PbType type;      // that the layer is given
  int64_t classes;  // of a field of labels, and else 0
  bool batched;     // it has a row for each sample
};

// A layer that has made its plan.
struct CustomLayer {
  PbLayerInterface table;
  std::shared_ptr<void> self;
  size_t ordinal;  // among the custom layers that the network adds
  std::string implementation;
  std::vector<LayerInput> inputs;
  std::vector<Shape> output_shapes;
  std::vector<std::string> parameter_names;  // without the layer's
  std::vector<std::string> state_names;
  std::vector<PbLayerProduct> products;
  int64_t macs = 0;  // for each sample
  uint64_t workspace_bytes = 0;

  [[nodiscard]] bool ends_in_loss() const { return (table.flags & PB_LAYER_ENDS_IN_LOSS) != 0; }
};

// For a table from pb::copy_of.
inline int64_t output_count(const PbLayerInterface& table) {
  return (table.flags & PB_LAYER_SEVERAL_OUTPUTS) != 0 ? table.output_count : 1;
}

// Has the layer plan, adds its node and returns its outputs. If it throws pb::Unsupported, it has
// added nothing.
Values define_custom(Definition& definition, const PbLayerInterface& table,
                     const std::shared_ptr<void>& self, const std::string& weight_prefix,
                     size_t ordinal);

}  // namespace engine
