// `plugbench ab`: runs an experiment (A) and a variant of it (B) by turns, and compares them.
#pragma once

#include <functional>
#include <memory>

#include "core/host/experiment/experiment.hpp"
#include "core/host/supervisor/supervisor.hpp"
#include "core/tools/compare/compare.hpp"

namespace plugbench {

struct AbOptions {
  std::filesystem::path file;
  Overrides overrides;  // with --b in `side_b`
  std::vector<std::string> plugin_dirs;
  std::vector<std::string> b_plugin_dirs;
  std::vector<std::string> b_env;  // NAME=value
  std::optional<std::filesystem::path> out;
  Launching launching;
  CompareOptions compare;
  double max_seconds = 0;  // no round beyond `measure.repeats` is begun that would end later
  bool resume = false;
};

// Makes what shows the progress: of both sides' runs, or of planning one side where both are null.
using MakeObserver = std::function<std::unique_ptr<Observer>(const Results* a, const Results* b)>;

// Prints both sides' results and the comparison, and returns the exit code, also after Ctrl-C
// during the runs. Throws Refusal.
int run_ab(const AbOptions& options, const MakeObserver& make_observer);

}  // namespace plugbench
