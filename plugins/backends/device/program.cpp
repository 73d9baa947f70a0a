#include "plugins/backends/device/program.hpp"

#include "plugins/backends/graph/op.hpp"

namespace engine {

Step step_of(const std::string& layer, Pass pass, Call call) {
  Step step{layer, pass};
  step.operands = call.operands();
  step.flops = call.op->macs != nullptr ? 2 * call.op->macs(call) : 0;
  step.work = std::move(call);
  return step;
}

}  // namespace engine
