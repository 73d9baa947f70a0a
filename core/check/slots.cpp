#include "core/check/slots.hpp"

#include <plugbench/abi/evaluator.h>

#include <format>

#include "core/check/witness.hpp"

namespace plugbench::check {

void demand_slots(const std::string& table, const char* size_macro,
                  std::initializer_list<Slot> slots) {
  for (const Slot& slot : slots) {
    if (!slot.filled) {
      fail(std::format("{} has no '{}': the slot is null, or lies past the table's size", table,
                       slot.name),
           std::format("fill the slot, and set the table's 'size' to {}", size_macro));
    }
  }
}

Finding check_dataset_slots(const Subject& subject) {
  const auto table = subject.components.dataset.table<PbDatasetInterface>(PB_DATASET_ID);
  demand_slots(
      "its table", "PB_DATASET_INTERFACE_SIZE",
      {{"open", table.open}, {"close", table.close}, {"info", table.info}, {"fill", table.fill}});
  if (table.generate != nullptr && table.device_types == 0) {
    return failed("it has 'generate' and no 'device_types', so the host would never call it",
                  "set device_types, as to PB_DEVICE_BIT(PB_DEVICE_CPU)");
  }
  return passed();
}

Finding check_optimizer_slots(const Subject& subject) {
  const auto table = subject.components.optimizer.table<PbOptimizerInterface>(PB_OPTIMIZER_ID);
  demand_slots("its table", "PB_OPTIMIZER_INTERFACE_SIZE",
               {{"create", table.create},
                {"destroy", table.destroy},
                {"state_count", table.state_count},
                {"update", table.update}});
  // PB_DEVICE_CPU without PB_DEVICE_BIT is the bit of no device.
  if ((table.device_types & ~PB_DEVICE_BIT(0)) == 0) {
    return failed("its 'device_types' names no device",
                  "set it to PB_DEVICE_BIT of each device, as in PB_DEVICE_BIT(PB_DEVICE_CPU)");
  }
  return passed();
}

Finding check_model_slots(const Subject& subject) {
  const Component& model = subject.components.model;
  const auto evaluator = find_table<PbEvaluatorInterface>(*model.raw, PB_EVALUATOR_ID);
  if (evaluator) {
    demand_slots("its evaluator's table", "PB_EVALUATOR_INTERFACE_SIZE",
                 {{"create", evaluator->create},
                  {"destroy", evaluator->destroy},
                  {"add", evaluator->add},
                  {"finish", evaluator->finish}});
  }
  if (const auto network = find_table<PbNetworkInterface>(*model.raw, PB_NETWORK_ID)) {
    demand_slots("its table", "PB_NETWORK_INTERFACE_SIZE", {{"describe", network->describe}});
    return passed();
  }
  const auto table = model.table<PbModelInterface>(PB_MODEL_ID);
  demand_slots("its table", "PB_MODEL_INTERFACE_SIZE",
               {{"create", table.create},
                {"destroy", table.destroy},
                {"info", table.info},
                {"prepare", table.prepare},
                {"step", table.step}});
  if (evaluator && table.read == nullptr) {
    return failed("it has an evaluator, and no 'read' to give it the outputs",
                  "add 'read', or offer no evaluator");
  }
  return passed();
}

}  // namespace plugbench::check
