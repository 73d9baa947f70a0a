// The first step of every command that runs an experiment: finds the plugins, describes the
// machine, and reads the experiment file with the defaults that the machine gives.
#pragma once

#include <filesystem>

#include "core/base/system/machine/machine.hpp"
#include "core/host/experiment/experiment.hpp"
#include "core/host/plugin/registry.hpp"
#include "core/host/worker_control/run_job.hpp"

namespace plugbench {

struct LoadedExperiment {
  Registry registry;
  Machine machine;
  Experiment experiment;
};

// `file` may also be a model's own file, folder or name. Loads no plugin at all if a pinned one is
// absent or has changed. Throws Refusal and Interrupted.
LoadedExperiment load_experiment(const std::filesystem::path& file, Overrides overrides,
                                 const Search& search);

// Every case pending, and nothing yet known of devices.
Results pending_results(const Experiment& experiment, bool quick, const RunContext& context);

// A loaded experiment with all that the supervisor needs to run it. While one lives, Ctrl-C takes
// effect only where this process waits for a child.
struct PendingRun {
  PendingRun(const std::filesystem::path& file, const Overrides& overrides,
             const Launching& launching, const Search& search);

  const LoadedExperiment loaded;
  const Signals signals;
  const RunContext context;
  Results results;  // every case starts as pending
};

}  // namespace plugbench
