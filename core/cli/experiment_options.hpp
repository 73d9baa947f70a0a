// The operand and the options of the commands that run an experiment.
#pragma once

#include "core/cli/command.hpp"
#include "core/host/experiment/experiment.hpp"
#include "core/host/protocol/job.hpp"

namespace plugbench {

struct ExperimentRequest {
  std::filesystem::path file;
  Overrides overrides;
  Launching launching;
};

// From --hostfile and --launcher. Throws Refusal.
Launching read_launching(const std::optional<std::string>& host_file,
                         const std::optional<std::string>& launcher);

struct ExperimentOptions {
  std::optional<std::filesystem::path> out;
  Overrides overrides;
  std::optional<std::string> host_file;
  std::optional<std::string> launcher;

  // --set, --only, --hostfile and --launcher.
  Options case_options();
  // Those, with --out and --quick.
  Options all_options();

  // The operand is a file, the name of a bundled config, or a model's path or name. Throws Refusal.
  [[nodiscard]] ExperimentRequest request(const Invocation& invocation) const;
};

}  // namespace plugbench
