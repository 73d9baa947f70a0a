// The check that a component's tables hold every slot that the host calls.
#pragma once

#include "core/check/checks.hpp"

namespace plugbench::check {

Finding check_dataset_slots(const Subject& subject);
Finding check_optimizer_slots(const Subject& subject);
Finding check_model_slots(const Subject& subject);

// Fails the check. `size_macro` is what the table's `size` should be set to.
void demand_slots(const std::string& table, const char* size_macro,
                  std::initializer_list<Slot> slots);

}  // namespace plugbench::check
