// The gradient of a bias, which fusion joins with that of the activation after it.
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"

namespace engine {
namespace {

// Its inputs are y and dy, and its results dx and dbias.
Meaning activation_gradient_meaning(const Operands& operands) {
  const Operand& y = operands.inputs[0];
  const Operand& dy = operands.inputs[1];
  return [&, activation = activation_of(operands.attributes)](size_t result, int64_t index) {
    if (result == 0) {
      return times_slope(activation, y[index], dy[index]);
    }
    const Extent extent = dy.extent();
    Sum sum;
    Sum errors;  // they are each element's own, and add up as the elements do
    for (int64_t sample = 0; sample < extent.batch; ++sample) {
      const int64_t first = (sample * extent.channels + index) * extent.positions;
      for (int64_t i = first; i < first + extent.positions; ++i) {
        const Estimate term = times_slope(activation, y[i], dy[i]);
        sum.add(term.value);
        errors.add(term.value < 0 ? -term.tolerance : term.tolerance);
      }
    }
    sum.inherited = errors.size();
    return operands.precision.of(sum);
  };
}

void place_activation_gradient(Placement& to) {
  const bool last_axis = to.node().attributes.boolean("last_axis");
  const Layout layout = last_axis ? Layout::planar : to.formats.layout;
  const auto seen = [last_axis](const Tensor& tensor) {
    return tensor && last_axis
               ? tensor.reshaped({tensor.count() / tensor.shape.back(), tensor.shape.back()})
               : tensor;
  };
  to.emit({seen(to.dense(0, to.formats.compute, layout)),
           seen(to.dense(1, to.formats.compute, layout))},
          {seen(to.result(0, layout)), to.result(1)}, {1});
}

Op activation_gradient_op() {
  return {.name = "activation_gradient",
          .meaning = activation_gradient_meaning,
          .place = place_activation_gradient,
          .result_names = {"the input's gradient", "the bias's gradient"},
          .samples = [](const Operands& /*operands*/, size_t result, const Sampler& usual) {
            return result == 0 ? usual({}) : usual({0});
          }};
}

const Registration activation_gradient_registration(activation_gradient_op);

}  // namespace

ActivationBackward ActivationBackward::of(const Call& call) {
  return {activation_of(call.attributes), call.inputs[0], call.inputs[1], call.results[0],
          call.results[1]};
}

Value bias_gradient(Builder& builder, Value dy, size_t axis) {
  return builder.add("activation_gradient", {{}, dy}, Attributes().set("last_axis", axis != 1),
                     {{}, {{builder.shape(dy)[axis]}, pb::float32}})[1];
}

}  // namespace engine
