#include "core/cli/progress_view.hpp"

#include <utility>

#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

std::string step_text(const StepLog& log) {
  return "step " + std::to_string(log.step) + (log.loss ? ", loss " + number_text(*log.loss) : "") +
         ", " + number_text(log.samples_per_second) + " samples/s";
}

std::string evaluation_text(const Evaluation& evaluation) {
  std::string text = evaluation.epoch ? "epoch " + std::to_string(*evaluation.epoch) + ", " : "";
  text += "after " + counted(evaluation.step, "step") + " and " + duration_text(evaluation.seconds);
  for (const auto& [name, value] : evaluation.metrics) {
    text.append(", ").append(name).append(" ").append(number_text(value));
  }
  return text;
}

}  // namespace

void ProgressView::note(const std::string& sentence) {
  if (noted_.insert(sentence).second) {
    status_.print(paragraph("note: ", without_repeated_error(sentence)));
  }
}

void ProgressView::started(const Results& results, size_t index, Task task) {
  result_ = &results.cases[index];
  task_ = task;
  progress_ = {"starting"};
  label_ = (a_ == nullptr ? "" : &results == a_ ? "A, " : "B, ") + result_->config.id;
  const int64_t number = std::ssize(result_->repeats) + 1;
  if (const int64_t planned = result_->config.measure.repeats;
      task == Task::measure && std::max(planned, number) > 1) {
    label_ += ", repeat " + std::to_string(number) +
              (number <= planned ? "/" + std::to_string(planned) : "");
  }
  time_left_.start(results, index, task, now_seconds(), &results == a_ ? b_ : a_);
  tick();
}

void ProgressView::heard(const Record& record) {
  if (const auto* progress = std::get_if<Progress>(&record)) {
    progress_ = *progress;
    time_left_.advance(progress->fraction, now_seconds());
  } else if (const auto* log = std::get_if<StepLog>(&record)) {
    status_.print(paragraph(label_ + ": ", step_text(*log)));
  } else if (const auto* evaluation = std::get_if<Evaluation>(&record)) {
    status_.print(paragraph(label_ + ": ", evaluation_text(*evaluation)));
  }
}

void ProgressView::tick() {
  const double now = now_seconds();
  const double elapsed = now - run_start_seconds_;
  const std::optional<double> left = time_left_.seconds(now);
  status_.show(left && elapsed > 0 ? elapsed / (elapsed + *left) : 0,
               (left ? clock_text(*left) + " left" : clock_text(elapsed) + " so far") + "  " +
                   progress_.stage + "  " + label_);
}

void ProgressView::finished() {
  time_left_.finish(now_seconds());
  const CaseResult& result = *std::exchange(result_, nullptr);
  last_error_ = result.error;
  if (task_ == Task::plan) {
    return;
  }
  std::string text;
  if (!result.error.empty()) {
    text = without_repeated_error(name_of(result.status) + ": " + result.error);
  } else if (task_ == Task::tune && result.tuned) {
    text = "tuned in " + duration_text(result.tuned->seconds);
  } else if (task_ == Task::trace) {
    text = "traced";
  } else {
    const Repeat& repeat = result.repeats.back();
    text = number_text(static_cast<double>(repeat.samples) / repeat.seconds) + " samples/s over " +
           counted(repeat.steps, "step");
  }
  status_.print(paragraph(label_ + ": ", text));
}

// One error, such as missing data, often fails many cases. It is printed in full only once.
std::string ProgressView::without_repeated_error(std::string line) {
  if (last_error_.empty() || !line.ends_with(last_error_)) {
    return line;
  }
  const auto [first, is_new] = first_label_by_error_.try_emplace(last_error_, label_);
  if (!is_new) {
    line.resize(line.size() - last_error_.size());
    line += "the same error as in " + first->second;
  }
  return line;
}

}  // namespace plugbench
