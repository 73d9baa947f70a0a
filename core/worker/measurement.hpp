// One repeat: the warm-up, the timed steps and the evaluations between them. docs/measurement.md
// gives the rules.
#pragma once

#include "core/worker/findings.hpp"
#include "core/worker/rig.hpp"
#include "core/worker/tally.hpp"

namespace plugbench {

class Measurement {
 public:
  // The rig has been prepared.
  Measurement(const Job& job, const Components& components, Rig& rig, Heartbeat& heartbeat,
              RecordFile& records);

  // Call it once.
  Repeat run();

 private:
  void queue_step(bool warming_up);
  void warm_up();
  // Runs timed steps until the last one or the next evaluation. Returns whether more are to come.
  bool run_stretch();
  [[nodiscard]] double fraction_done(double seconds) const;
  [[nodiscard]] bool evaluation_is_due() const;
  Evaluation evaluate(Evaluator& evaluator, const Findings& findings);

  const Job& job_;
  const Case& config_;
  const Components& components_;
  Rig& rig_;
  Heartbeat& heartbeat_;
  RecordFile& records_;
  std::unique_ptr<StepTimer> timer_;
  Tally tally_;
  int64_t epoch_steps_;
  std::optional<int64_t> total_steps_;       // none under `seconds`
  std::optional<int64_t> evaluation_steps_;  // between two evaluations
  int64_t next_index_ = 0;                   // warm-up included
  int64_t timed_steps_ = 0;
  double timed_seconds_ = 0;
  double evaluation_seconds_ = 0;
};

}  // namespace plugbench
