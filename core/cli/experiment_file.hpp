// The experiment that a command's operand names.
#pragma once

#include "core/cli/arguments.hpp"
#include "core/machine/machine.hpp"
#include "core/registry/registry.hpp"

namespace plugbench {

// Throws Refusal.
inline Experiment read_experiment_file(const Arguments& arguments, const Registry& registry,
                                       const Machine& machine) {
  Overrides overrides = arguments.overrides;
  overrides.default_threads = default_threads(machine);
  try {
    return read_experiment(arguments.operand, overrides, registry.components);
  } catch (const UnknownComponent& refusal) {
    throw Refusal(refusal.what() + registry.broken_hint());
  }
}

}  // namespace plugbench
