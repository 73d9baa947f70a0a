// From the trials of one case to a verdict on its input pipeline; docs/pipeline.md gives the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/worker/job.hpp"

namespace plugbench {

// The model and the loader together.
struct Trial {
  int64_t workers = 0;  // 0 where batches load within the step
  double step_seconds = 0;
  double wait_fraction = 0;
};

struct Evidence {
  std::string id;
  int64_t batch_size = 1;
  bool shares_cores = false;  // the device is the CPU
  int32_t cores = 1;

  double resident_step_seconds = 0;
  // Of one batch, on one thread with no model beside it.
  Metrics stage_seconds;
  double load_cpu_seconds = 0;
  std::optional<Trial> configured;  // none where the case is itself resident
  std::vector<Trial> checks;
  std::string check_error;  // why the check after those could not run

  // All stages, the upload included.
  [[nodiscard]] double load_seconds() const;
};

// The number of workers that the next check should try, or none when the evidence is complete.
std::optional<int64_t> workers_to_check(const Evidence& evidence);

struct Diagnosis {
  Evidence evidence;
  bool input_bound = false;
  std::optional<std::string> slowest_stage;
  int64_t workers_needed = 0;
  std::optional<bool> cured;  // by the last check
  std::vector<std::string> notes;
  std::string verdict;
};

Diagnosis diagnose(const Evidence& evidence);

}  // namespace plugbench
