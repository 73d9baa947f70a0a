#include "plugins/backends/ops/step_state.hpp"

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

const Registration step_state_ops([] {
  return std::vector<Op>{
      {"check_finite"}, {"adjust_loss_scale"}, {"add_squares"}, {"clip_gradients"}};
});

}  // namespace
}  // namespace engine
