// Shows a run on standard error: a line for each thing that happens, and on a terminal also a bar.
#pragma once

#include <set>

#include "core/cli/status_line.hpp"
#include "core/cli/time_left.hpp"
#include "core/run/observer.hpp"

namespace plugbench {

class ProgressView final : public Observer {
 public:
  ProgressView();
  // For two runs that take turns.
  ProgressView(const Results& a, const Results& b);

  void note(const std::string& sentence) override;
  void started(const Results& results, size_t index, Task task) override;
  void heard(const Record& record) override;
  void tick() override;
  void finished() override;

 private:
  StatusLine status_;
  double run_start_seconds_;
  TimeLeft time_left_;
  const Results* a_ = nullptr;
  const Results* b_ = nullptr;
  std::set<std::string> noted_;  // both sides may have the same thing to say

  const CaseResult* result_ = nullptr;  // null between workers
  Task task_ = Task::measure;
  std::string label_;
  Progress progress_;
};

}  // namespace plugbench
