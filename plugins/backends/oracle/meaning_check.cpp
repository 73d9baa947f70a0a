#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/oracle/checks.hpp"
#include "plugins/backends/oracle/samples.hpp"

namespace oracle {

void check(const engine::Call& call, Inspection& inspection) {
  const engine::Op& op = *call.op;
  const engine::StepBlock before = inspection.read_block();
  std::vector<engine::Operand> inputs;
  inputs.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) {
    inputs.push_back(inspection.operand(input));
  }
  engine::Evaluator evaluator(call, std::move(inputs), inspection.audit.precision, before.state);
  const uint64_t seed = ++inspection.audit.seed;
  const auto samples = [&](size_t result) {
    const engine::Sampler usual = [&](const std::vector<size_t>& sparse_axes) {
      return samples_of(call.results[result].shape, seed, sparse_axes);
    };
    return op.samples != nullptr ? op.samples(evaluator.operands(), result, usual) : usual({});
  };

  if (call.update) {
    std::map<int64_t, Estimate> gradients;
    for (const int64_t index : samples(0)) {
      gradients[index] = evaluator.at(0, index);
    }
    expect_update(call.update, gradients, inspection);
  }
  std::vector<size_t> picks;
  for (size_t result = 0; result < call.results.size(); ++result) {
    if (call.results[result] && evaluator.is_pick(result)) {
      picks.push_back(result);
    } else if (call.results[result]) {
      for (const int64_t index : samples(result)) {
        inspection.expect(op.result_names.at(result), call.results[result], index,
                          evaluator.at(result, index));
      }
    }
  }
  const Estimate loss = op.loss != nullptr ? op.loss(evaluator.operands()) : Estimate{};
  inspection.run();

  if (op.loss != nullptr) {
    // The step's loss is a double, but it may be far larger than this part of it.
    const double rounding = 0x1p-50 * std::abs(before.loss) + 1e-30;
    inspection.compare_result("the loss", inspection.read_block().loss,
                              {before.loss + loss.value, loss.tolerance + rounding, before.loss});
  }
  for (const size_t result : picks) {
    const Tensor& picked = call.results[result];
    for (const int64_t index : samples(result)) {
      const std::string what =
          std::string(op.result_names.at(result)) + " at " + index_text(picked.shape, index);
      const std::optional<engine::Pick> pick =
          evaluator.judge_pick(result, index, static_cast<int64_t>(inspection.read(picked, index)));
      if (!pick) {
        inspection.fail("put " + what + " outside its window");
      }
      inspection.compare(what, pick->picked, pick->best);
    }
  }
}

}  // namespace oracle
