#include "core/worker/encore.hpp"

#include "core/worker/findings.hpp"

namespace plugbench {

Encore::Encore(const Device& device, Model& model, const StepInput& last)
    : device_(device), model_(model), input_(last) {
  if (last.phase == PB_PHASE_TRAIN) {
    loss_ = device.allocate(device.asynchronous() ? PB_MEMORY_PINNED : PB_MEMORY_DEVICE,
                            sizeof(double));
  }
}

void Encore::step(KernelHook* hook) {
  input_.learning_rate_factor = 0;
  model_.step(input_, static_cast<double*>(loss_.get()), hook);
}

void Encore::verify(Repeat& repeat) {
  if (!model_.can_verify()) {
    repeat.notes.push_back("not verified: " + model_.name() + " offers no check of its kernels");
    return;
  }
  // At the end of a schedule, an update that does nothing would pass for right.
  input_.learning_rate_factor = 1;
  Findings found;
  try {
    model_.verify(input_, static_cast<double*>(loss_.get()), found.sink());
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    repeat.notes.push_back(std::string("not verified: ") + error.what());
    return;
  }
  const auto checked = found.metrics().find("checked_kernels");
  repeat.verified = checked != found.metrics().end() && checked->second > 0;
  if (!repeat.verified) {
    repeat.notes.push_back("not verified: no kernel of " + model_.name() + " has an oracle");
  }
  found.add_to(repeat);
}

}  // namespace plugbench
