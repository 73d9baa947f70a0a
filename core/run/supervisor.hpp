// Takes an experiment's cases through their workers. No plugin's code runs in this process.
#pragma once

#include "core/run/observer.hpp"
#include "core/run/output_folder.hpp"
#include "core/run/placement.hpp"

namespace plugbench {

// All here start from pending_results. When one throws (Interrupted, or on a full disk), `results`
// holds all that had finished.

// Runs one worker at a time on the cases, and saves the results after each.
class Supervisor {
 public:
  // Places the cases.
  Supervisor(Results& results, const Host& host, OutputFolder& output, Observer& observer);

  // Each of these does nothing where the case has no need of it, or has failed.
  void tune(size_t index);
  void repeat(size_t index, Task task = Task::measure);
  // In a worker of its own, so that no published step is traced. The case must have ended ok.
  void trace(size_t index);

  // Both need a config with the components and the device of the case at `index`.
  void amend(size_t index, const Case& config);
  // Appends a case that shares that one's tuning, and returns its index.
  size_t add_variant(size_t index, const Case& config);

 private:
  void perform(size_t index, Job job, const std::string& stem);
  void cool_down(double seconds);

  Results& results_;
  const Host& host_;
  OutputFolder& output_;
  Observer& observer_;
  std::vector<Placement> placements_;
  std::vector<std::filesystem::path> folders_;
  std::optional<double> rested_since_seconds_;
};

// Runs the repeats in rounds across the cases, so that drift touches all alike, and then the
// traces.
void run_cases(Results& results, const Host& host, OutputFolder& output, Observer& observer);

// Only plans. A case that could run stays pending.
void plan_cases(Results& results, const Host& host, Observer& observer);

}  // namespace plugbench
