#include "plugins/backends/engine/ops/ops.hpp"

namespace engine {

void define_batch_norm(Definition& definition) {
  definition.expect_inputs(1);
  const Shape shape = definition.input(0).shape;
  if (shape.size() < 2 || shape.size() > 5) {
    throw pb::Error("its input is " + pb::to_string(shape) +
                    ", but it needs a batch, channels and at most 3 spatial axes");
  }
  if (definition.request.context->phase == PB_PHASE_TRAIN && pb::element_count(shape) == shape[1]) {
    throw pb::Error("one value in each channel has no variance; train with a larger batch");
  }
  const double epsilon = definition.real("epsilon", 1e-5, 0, 1);
  const double momentum = definition.real("momentum", 0.1, 0, 1);
  const Shape channels{shape[1]};
  const WeightId scale =
      definition.add_weight({"weight", channels, definition.init("weight", pb::constant(1))});
  const WeightId shift =
      definition.add_weight({"bias", channels, definition.init("bias", pb::constant(0))});
  const WeightId means = definition.add_weight({"running_mean", channels, pb::constant(0), false});
  const WeightId variances =
      definition.add_weight({"running_var", channels, pb::constant(1), false});

  definition.node.shape = shape;
  definition.node.role = Role::takes_activation;
  definition.node.lower = [=](Lowering& lowering, const Node& node) {
    const auto statistic = [&] {
      return lowering.training()
                 ? lowering.fresh(channels, lowering.formats().exact, Layout::planar)
                 : Tensor{};
    };
    const BatchNormForward forward{epsilon,
                                   momentum,
                                   node.activation,
                                   lowering.value(node.inputs[0]),
                                   lowering.weight(scale).master,
                                   lowering.weight(shift).master,
                                   lowering.weight(means).master,
                                   lowering.weight(variances).master,
                                   statistic(),
                                   statistic(),
                                   lowering.fresh(shape)};
    lowering.emit(forward);
    lowering.set_value(node, forward.y);
    lowering.on_backward(node, [=, &lowering, &node](const Tensor& gradient) {
      const Tensor dy = lowering.through_epilogue(node, forward.y, gradient);
      const Tensor dx = lowering.fresh(shape);
      lowering.emit(BatchNormBackward{epsilon, forward.x, forward.scale, forward.mean,
                                      forward.variance, dy, dx, lowering.weight(scale).gradient,
                                      lowering.weight(shift).gradient});
      lowering.add_gradient(node.inputs[0], dx);
    });
  };
}

}  // namespace engine
