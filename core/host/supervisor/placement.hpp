// Prepares the cases before any long work: finds each one's device, plugin files and input files.
#pragma once

#include "core/base/formats/watched_files.hpp"
#include "core/host/worker_control/run_job.hpp"

namespace plugbench {

struct Placement {
  Job job;  // its task and what depends on the repeat are still to be set
  bool tunes = false;
  bool survey_failed = false;    // as in FoundDevice
  std::filesystem::path folder;  // the case's own, within the output folder; left to the caller
};
using Placements = std::vector<Placement>;

// One for each case. Ends the cases that cannot run here, and completes the environment.
Placements place_cases(Results& results, const RunContext& context,
                       const std::filesystem::path& scratch_parent);

// An error that names a plugin file of the job's that has changed since it was probed, or nothing.
std::string changed_plugin(const Job& job, const Registry& registry);

// A group for each case: `weights.load`, and every option of its components that is a path.
struct InputFiles : WatchedFiles {
  InputFiles(const Results& results, const RunContext& context);
  // Best taken after a worker, by when a dataset has made any cache of its own.
  // A dataset's are named by their option, and a model's by their key, as in "model.path".
  Properties data_fingerprints(size_t index);
};

}  // namespace plugbench
