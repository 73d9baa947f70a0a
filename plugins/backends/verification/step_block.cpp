// The operations that keep a step's scalars.
#include "plugins/backends/verification/checks.hpp"

namespace verification {
namespace {

// In the order of memory.
template <class Body>
void for_each_value(const Tensor& tensor, const Inspection& inspection, const Body& body) {
  const Values values = inspection.read(tensor.reshaped({tensor.count()}));
  for (int64_t i = 0; i < values.extent().batch; ++i) {
    body(values(i, 0, 0));
  }
}

void run_and_compare(const engine::StepBlock& expected, Inspection& inspection) {
  inspection.run();
  const PbStepState found = inspection.read_block().state;
  const PbStepState& wanted = expected.state;
  inspection.compare("the flag that skips a step", found.skip, {static_cast<double>(wanted.skip)});
  inspection.compare("the count of updates", static_cast<double>(found.update),
                     {static_cast<double>(wanted.update)});
  inspection.compare("the loss scale", found.loss_scale, {wanted.loss_scale});
  inspection.compare("the gradients' scale", found.gradient_scale,
                     {wanted.gradient_scale, few_units * wanted.gradient_scale});
}

}  // namespace

void check(const engine::CheckFinite& op, Inspection& inspection) {
  engine::StepBlock block = inspection.read_block();
  for_each_value(op.gradient, inspection,
                 [&](double value) { block.state.skip |= std::isfinite(value) ? 0 : 1; });
  run_and_compare(block, inspection);
}

void check(const engine::AdjustLossScale& /*op*/, Inspection& inspection) {
  engine::StepBlock block = inspection.read_block();
  block.adjust_loss_scale();
  run_and_compare(block, inspection);
}

void check(const engine::ClipGradients& op, Inspection& inspection) {
  engine::StepBlock block = inspection.read_block();
  block.clip_gradients(op.norm);
  run_and_compare(block, inspection);
}

void check(const engine::AddSquares& op, Inspection& inspection) {
  const engine::StepBlock before = inspection.read_block();
  Sum squares;
  for_each_value(op.gradient, inspection, [&](double value) {
    const double unscaled = value * before.state.gradient_scale;
    squares.add(unscaled * unscaled);
  });
  inspection.run();
  const double total = before.gradient_squares + squares.value;
  inspection.compare("the gradients' squares", inspection.read_block().gradient_squares,
                     {total, squares.in_fp32().tolerance + few_units * total + 1e-30});
}

}  // namespace verification
