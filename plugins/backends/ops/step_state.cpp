#include "plugins/backends/ops/step_state.hpp"

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

std::vector<Op> step_state_ops() {
  return {{"check_finite"}, {"adjust_loss_scale"}, {"add_squares"}, {"clip_gradients"}};
}

const Registration step_state_registration(step_state_ops);

}  // namespace
}  // namespace engine
