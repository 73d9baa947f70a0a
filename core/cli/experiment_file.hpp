// The experiment that a command's operand names.
#pragma once

#include "core/cli/arguments.hpp"
#include "core/machine/machine.hpp"
#include "core/process/child.hpp"
#include "core/process/files.hpp"
#include "core/registry/pinned_files.hpp"
#include "core/run/devices.hpp"

namespace plugbench {

// Loads no plugin at all if a pinned one is absent or has changed. Throws Refusal.
inline Registry discover_for(const Arguments& arguments, const Search& search) {
  // A pipe can be read only once.
  if (std::error_code ignored; std::filesystem::is_regular_file(arguments.operand, ignored)) {
    require_pinned_files(read_pins(arguments.operand, arguments.overrides), search);
  }
  return discover(search);
}

// Throws Refusal.
inline Experiment read_experiment_file(const Arguments& arguments, const Registry& registry,
                                       const Machine& machine) {
  Overrides overrides = arguments.overrides;
  overrides.default_threads = default_threads(machine);
  overrides.replicas_share_threads = !machine.variables.contains("OMP_NUM_THREADS");
  overrides.gpus = [&] {
    const Signals signals;
    const Host host{this_program(), registry, machine, signals};
    const ScratchFolder scratch(std::filesystem::temp_directory_path());
    return Devices(host, scratch.path()).gpus();
  };
  try {
    return read_experiment(arguments.operand, overrides, registry.components);
  } catch (const UnknownComponent& refusal) {
    throw Refusal(refusal.what() + registry.broken_hint());
  }
}

}  // namespace plugbench
