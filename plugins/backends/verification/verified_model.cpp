#include "plugins/backends/verification/verified_model.hpp"

#include "plugins/backends/verification/checks.hpp"
#include "plugins/backends/verification/custom_layer.hpp"

namespace verification {

void VerifiedModel::verify(const PbStep& step, const pb::Report& report) {
  Audit audit{
      device_, request_,
      Precision(request_.context->precision, (request_.flags & PB_MODEL_FAST_ALGORITHMS) != 0)};
  const Origin origin{network_, request_, formats()};
  const bool updates = step.phase == PB_PHASE_TRAIN && request_.optimizer_table != nullptr;
  const UpdateOracle oracle = updates ? update_oracle_of(request_) : UpdateOracle::formula;
  std::map<size_t, LayerCheck> layers;
  int64_t checked = 0;

  step_through(step, [&](const engine::Step& each, const engine::Kernel& kernel,
                         const engine::Frame& frame) {
    Inspection inspection(audit, kernel, frame);
    const auto* operation = std::get_if<engine::Operation>(&each.work);
    const auto* dense = std::get_if<engine::DenseBackwardWeights>(operation);
    const auto* update = std::get_if<engine::UpdateCall>(&each.subject);
    if (const auto* call = std::get_if<engine::LayerCall>(&each.subject)) {
      layers.try_emplace(call->ordinal, audit, origin).first->second.watch(each, kernel, frame);
      kernel.run(frame);
    } else if (each.pass == engine::Pass::exchange ||
               (oracle == UpdateOracle::unavailable &&
                (update != nullptr || (dense != nullptr && dense->update)))) {
      kernel.run(frame);
    } else {
      update != nullptr ? check(*update, inspection)
                        : std::visit([&](const auto& op) { check(op, inspection); }, *operation);
      ++checked;
    }
  });

  for (auto& [ordinal, layer] : layers) {
    if (const std::optional<std::string> reason = layer.conclude()) {
      report.note("layer '" + layer.layer() +
                  "' was not verified, for want of an oracle: " + *reason);
    } else {
      checked += layer.kernels();
    }
  }
  if (oracle == UpdateOracle::its_own) {
    report.note("the optimizer's updates were verified only against its own code on the host");
  } else if (oracle == UpdateOracle::unavailable) {
    report.note(
        "the optimizer's updates were not verified: its rule is not an elementwise one "
        "that runs on the host");
  }
  report.metric("checked_kernels", static_cast<double>(checked));
  report.metric("closest_call", audit.closest_call);
}

}  // namespace verification
