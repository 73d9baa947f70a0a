// Shows a run on standard error: a line for each thing that happens, and on a terminal also a bar.
#pragma once

#include "core/cli/time_left.hpp"
#include "core/run/observer.hpp"

namespace plugbench {

class ProgressView final : public Observer {
 public:
  ProgressView();
  ~ProgressView() override;

  void note(const std::string& sentence) override;
  void started(const Results& results, size_t index, Task task) override;
  void heard(const Record& record) override;
  void tick() override;
  void finished() override;

 private:
  [[nodiscard]] std::string status_text(double now) const;
  void print_line(const std::string& line);

  bool terminal_;
  bool bar_shown_ = false;
  double run_start_seconds_;
  double printed_seconds_;
  TimeLeft time_left_;

  const CaseResult* result_ = nullptr;  // null between workers
  Task task_ = Task::measure;
  std::string label_;
  Progress progress_;
};

}  // namespace plugbench
