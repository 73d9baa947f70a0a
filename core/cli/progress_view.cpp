#include "core/cli/progress_view.hpp"

#include <sys/ioctl.h>

#include "core/cli/console.hpp"
#include "core/process/signals.hpp"
#include "core/process/variable.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
// A log that is silent for long looks hung, and some CI systems end the job.
constexpr double longest_silence_seconds = 30;

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string bar_text(double share) {
  constexpr size_t cells = 20;
  const auto filled = static_cast<size_t>(share * cells);
  return "[" + std::string(filled, '#') + std::string(cells - filled, '.') + "] ";
}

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

ProgressView::ProgressView()
    : terminal_(isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"),
      run_start_seconds_(now_seconds()),
      printed_seconds_(run_start_seconds_) {}

ProgressView::~ProgressView() {
  if (bar_shown_) {
    print_message(erase_line);
  }
}

void ProgressView::note(const std::string& sentence) {
  print_line(paragraph("note: ", sentence));
}

void ProgressView::started(const Results& results, size_t index, Task task) {
  result_ = &results.cases[index];
  task_ = task;
  progress_ = {"starting"};
  label_ = result_->config.id;
  if (task == Task::measure && result_->config.measure.repeats > 1) {
    label_ += ", repeat " + std::to_string(result_->repeats.size() + 1) + "/" +
              std::to_string(result_->config.measure.repeats);
  }
  time_left_.start(results, index, task, now_seconds());
  tick();
}

void ProgressView::heard(const Record& record) {
  if (const auto* progress = std::get_if<Progress>(&record)) {
    progress_ = *progress;
    time_left_.advance(progress->fraction, now_seconds());
  } else if (const auto* log = std::get_if<StepLog>(&record)) {
    print_line(paragraph(label_ + ": ", step_text(*log)));
  } else if (const auto* evaluation = std::get_if<Evaluation>(&record)) {
    print_line(paragraph(label_ + ": ", evaluation_text(*evaluation)));
  }
}

void ProgressView::tick() {
  const double now = now_seconds();
  if (terminal_) {
    // One column short, since a line that wraps cannot be erased.
    print_message("\r" + clipped(status_text(now), terminal_columns() - 1) + "\x1b[K");
    bar_shown_ = true;
  } else if (now - printed_seconds_ > longest_silence_seconds) {
    print_line(paragraph("", status_text(now)));
  }
}

void ProgressView::finished() {
  time_left_.finish(now_seconds());
  const CaseResult& result = *std::exchange(result_, nullptr);
  if (task_ == Task::plan) {
    return;
  }
  std::string text;
  if (!result.error.empty()) {
    text = name_of(result.status) + ": " + result.error;
  } else if (task_ == Task::tune && result.tuned) {
    text = "tuned in " + duration_text(result.tuned->seconds);
  } else {
    const Repeat& repeat = result.repeats.back().measured;
    text = number_text(static_cast<double>(repeat.samples) / repeat.seconds) + " samples/s over " +
           counted(repeat.steps, "step");
  }
  print_line(paragraph(label_ + ": ", text));
}

std::string ProgressView::status_text(double now) const {
  const double elapsed = now - run_start_seconds_;
  const std::optional<double> left = time_left_.seconds(now);
  const double share = left && elapsed > 0 ? elapsed / (elapsed + *left) : 0;
  return (terminal_ ? bar_text(share) : "") +
         (left ? clock_text(*left) + " left" : clock_text(elapsed) + " so far") + "  " +
         progress_.stage + "  " + label_;
}

void ProgressView::print_line(const std::string& line) {
  print_message(std::string(std::exchange(bar_shown_, false) ? erase_line : "") + line);
  printed_seconds_ = now_seconds();
}

}  // namespace plugbench
