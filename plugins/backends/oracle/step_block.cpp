// The ops that keep a step's scalars. Most steps leave them nothing to do, so each is first
// tried in the cases that it is there for.
#include <limits>

#include "plugins/backends/ops/step_state.hpp"
#include "plugins/backends/oracle/checks.hpp"

namespace oracle {
namespace {

// In the order of memory.
template <class Body>
void for_each_value(const Tensor& tensor, const Inspection& inspection, const Body& body) {
  const Values values = inspection.read(tensor.reshaped({tensor.count()}));
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    body(values[i]);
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

// Runs the kernel from each of the trials, and then from the step's own block.
template <class Rule>
void check_rule(std::vector<engine::StepBlock> trials, Inspection& inspection, const Rule& rule) {
  trials.push_back(inspection.read_block());
  for (engine::StepBlock& block : trials) {
    inspection.write_block(block);
    rule(block);
    run_and_compare(block, inspection);
  }
}

void check_op(const engine::CheckFinite& op, Inspection& inspection) {
  engine::StepBlock block = inspection.read_block();
  engine::StepBlock overflowed;
  inspection.write_block(overflowed);
  overflowed.state.skip = 1;
  const float last = inspection.exchange_last(op.gradient, std::numeric_limits<float>::infinity());
  run_and_compare(overflowed, inspection);
  inspection.exchange_last(op.gradient, last);

  inspection.write_block(block);
  for_each_value(op.gradient, inspection,
                 [&](double value) { block.state.skip |= std::isfinite(value) ? 0 : 1; });
  run_and_compare(block, inspection);
}

void check_op(const engine::AdjustLossScale& /*op*/, Inspection& inspection) {
  engine::StepBlock skipped;
  skipped.state.skip = 1;
  skipped.state.loss_scale = engine::StepBlock::first_loss_scale;
  engine::StepBlock steady;
  steady.finite_streak = engine::StepBlock::steps_before_doubling - 1;
  check_rule({skipped, steady}, inspection,
             [](engine::StepBlock& block) { block.adjust_loss_scale(); });
}

void check_op(const engine::ClipGradients& op, Inspection& inspection) {
  engine::StepBlock steep;
  steep.gradient_squares = 9 * op.norm * op.norm;
  check_rule({steep}, inspection, [&](engine::StepBlock& block) { block.clip_gradients(op.norm); });
}

void check_op(const engine::AddSquares& op, Inspection& inspection) {
  const engine::StepBlock before = inspection.read_block();
  Sum squares;
  for_each_value(op.gradient, inspection, [&](double value) {
    const double unscaled = value * before.state.gradient_scale;
    squares.add(unscaled * unscaled);
  });
  inspection.run();
  const double total = before.gradient_squares + squares.value;
  inspection.compare_result(
      "the gradients' squares", inspection.read_block().gradient_squares,
      {total, squares.in_fp32().tolerance + few_units * total + 1e-30, before.gradient_squares});
}

}  // namespace

void check_step_state(const engine::Call& call, Inspection& inspection) {
  engine::visit_step_state(call, [&](const auto& op) { check_op(op, inspection); });
}

}  // namespace oracle
