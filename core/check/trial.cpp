#include "core/check/trial.hpp"

#include <format>

#include "core/check/check.hpp"
#include "core/check/pool.hpp"
#include "core/experiment/experiment.hpp"
#include "core/process/child.hpp"
#include "core/process/files.hpp"
#include "core/process/signals.hpp"
#include "core/process/variable.hpp"

namespace plugbench::check {
namespace {

// What a child has said so far.
class Answer {
 public:
  void add(const std::string& bytes) {
    pending_ += bytes;
    size_t start = 0;
    for (size_t end = 0; (end = pending_.find('\0', start)) != std::string::npos; start = end + 1) {
      take(pending_[start], end > start ? pending_.substr(start + 1, end - start - 1) : "");
    }
    pending_.erase(0, start);
  }

  [[nodiscard]] const std::string& activity() const { return activity_; }
  [[nodiscard]] const std::optional<Finding>& finding() const { return finding_; }
  [[nodiscard]] Finding in_circumstance(Finding finding) const {
    if (finding.outcome == Outcome::failed && !circumstance_.empty()) {
      finding.text = circumstance_ + ", " + finding.text;
    }
    return finding;
  }

 private:
  void take(char kind, const std::string& text) {
    // Several threads may fail at once, and the first counts.
    if (finding_) {
      return;
    }
    switch (kind) {
      case activity_record: activity_ = text; break;
      case circumstance_record: circumstance_ = text; break;
      case remedy_record: remedy_ = text; break;
      case digest_record: digest_ = text; break;
      case static_cast<char>(Outcome::passed):
      case static_cast<char>(Outcome::failed):
      case static_cast<char>(Outcome::not_run):
      case static_cast<char>(Outcome::moot):
        finding_ = {static_cast<Outcome>(kind), text, remedy_, digest_};
        break;
      default: break;
    }
  }

  std::string pending_;
  std::string activity_ = "as it started";
  std::string circumstance_;
  std::string remedy_;
  std::string digest_;
  std::optional<Finding> finding_;
};

Finding run_once(const Trial& trial, std::string_view check) {
  constexpr size_t kept_output_bytes = 4096;
  const Signals signals;
  const Pipe answers;
  const Pipe outputs;
  Child child({trial.program,
               {check_command, std::to_string(getpid()), trial.job_file.string(), trial.kind,
                std::string(check)},
               // There may be fewer cores than threads.
               {{"OMP_NUM_THREADS", std::to_string(pool_threads)}, {"OMP_WAIT_POLICY", "passive"}},
               {{STDOUT_FILENO, outputs.writer.get()},
                {STDERR_FILENO, outputs.writer.get()},
                {answer_descriptor, answers.writer.get()}}});
  Answer answer;
  std::string output;
  for (double heard_seconds = now_seconds();;) {
    signals.wait(0.005);
    const std::optional<Exit> exit = child.poll();
    if (const std::string bytes = read_available(answers.reader); !bytes.empty()) {
      answer.add(bytes);
      heard_seconds = now_seconds();
    }
    output += read_available(outputs.reader, kept_output_bytes * 16);
    output.erase(0, output.size() - std::min(output.size(), kept_output_bytes));
    if (const std::optional<Finding>& finding = answer.finding()) {
      return answer.in_circumstance(*finding);
    }
    if (exit) {
      return answer.in_circumstance(
          failed("the process " + describe(*exit) + " " + answer.activity() + last_words(output),
                 exit->signal != 0 ? "build the plugin with -g and run its experiment under a "
                                     "debugger; suspect a bad index or pointer there"
                                   : "never call exit; return a status with a message"));
    }
    if (now_seconds() - heard_seconds > trial.timeout_seconds) {
      return answer.in_circumstance(
          failed(std::format("it hung {}, for {} s", answer.activity(), trial.timeout_seconds),
                 "look for an endless loop or a lock that is never released; if it is only slow, "
                 "raise PLUGBENCH_CHECK_SECONDS"));
    }
  }
}

}  // namespace

double timeout_seconds() {
  constexpr double usual_seconds = 60;
  const std::string text = variable("PLUGBENCH_CHECK_SECONDS");
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (!text.empty() && (*end != '\0' || !(seconds > 0))) {
    throw Refusal("PLUGBENCH_CHECK_SECONDS is '" + text + "'; it must be a number above 0");
  }
  return text.empty() ? usual_seconds : seconds;
}

Finding run_trial(const Trial& trial, std::string_view check) {
  Finding first = run_once(trial, check);
  if (first.digest.empty()) {
    return first;
  }
  Finding second = run_once(trial, check);
  if (second.outcome == Outcome::passed && second.digest != first.digest) {
    return failed("a second process, with the same seed, got other values",
                  "each repeat is a new process; take randomness from the seed that the host "
                  "gives, and never from the clock, an address or std::random_device");
  }
  return second;
}

}  // namespace plugbench::check
