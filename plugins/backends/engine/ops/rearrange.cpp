// Ops that only move values: flatten and concat.
#include "plugins/backends/engine/ops/ops.hpp"

namespace engine {

void define_flatten(Definition& definition) {
  definition.expect_inputs(1);
  const Shape source = definition.input(0).shape;
  definition.node.shape = {source[0], pb::element_count(source) / source[0]};
  definition.node.lower = [source](Lowering& lowering, const Node& node) {
    const Tensor x = lowering.value(node.inputs[0], lowering.formats().compute, Layout::planar);
    lowering.set_value(node, x.reshaped(node.shape));
    lowering.on_backward(node, [source, &lowering, &node](const Tensor& dy) {
      lowering.add_gradient(node.inputs[0], dy.reshaped(source));
    });
  };
}

void define_concat(Definition& definition) {
  if (definition.node.inputs.empty() || definition.input(0).shape.size() < 2) {
    throw pb::Error("it takes one or more inputs that have channels");
  }
  Shape shape = definition.input(0).shape;
  for (size_t i = 1; i < definition.node.inputs.size(); ++i) {
    const Shape& part = definition.input(i).shape;
    if (part.size() != shape.size() || part[0] != shape[0] ||
        !std::equal(part.begin() + 2, part.end(), shape.begin() + 2)) {
      throw pb::Error("its inputs may differ only in their channels, but they are " +
                      pb::to_string(definition.input(0).shape) + " and " + pb::to_string(part));
    }
    shape[1] += part[1];
  }
  definition.node.shape = shape;
  definition.node.lower = [](Lowering& lowering, const Node& node) {
    const Tensor y = lowering.fresh(node.shape);
    int64_t written = 0;
    for (const NodeId input : node.inputs) {
      const Tensor x = lowering.value(input);
      lowering.emit(CopyChannels{0, written, x.shape[1], x, y});
      written += x.shape[1];
    }
    lowering.set_value(node, y);
    lowering.on_backward(node, [&lowering, &node](const Tensor& dy) {
      int64_t first = 0;
      for (const NodeId input : node.inputs) {
        const Shape& part = lowering.node(input).shape;
        if (lowering.wants_gradient(input)) {
          const Tensor dx = lowering.fresh(part);
          lowering.emit(CopyChannels{first, 0, part[1], dy, dx});
          lowering.add_gradient(input, dx);
        }
        first += part[1];
      }
    });
  };
}

}  // namespace engine
