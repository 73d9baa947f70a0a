#include "core/tools/run/run.hpp"

#include <algorithm>

#include "core/base/system/process/console.hpp"
#include "core/base/text/refusal.hpp"
#include "core/cli/experiment_options.hpp"
#include "core/cli/progress_view.hpp"
#include "core/tools/load_experiment/file_questions.hpp"
#include "core/tools/load_experiment/load_experiment.hpp"
#include "core/tools/views/results_table.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

class RunCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "run",
            .operands = "FILE",
            .purpose =
                "Run the experiment in a YAML file, a bundled one such as quickstart, or the one "
                "that a model's file, folder or hub name stands for.",
            .position = 10};
  }

  Options options() override {
    return experiment_.all_options() +
           Options{
               {"resume", "", &resume_,
                "complete the run in --out: keep what finished, and run what is missing"},
               {"dry-run", "", &dry_run_,
                "show the resolved cases, parameters and memory; run nothing"},
               {"verbose", "", &verbose_,
                "also show each layer's implementation, and set-up times"},
               {"allow", "unsupported", &allowed_, "leave unsupported cases out of the exit code"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    for (const std::string& status : allowed_) {
      if (status != "unsupported") {
        throw Refusal("--allow takes only 'unsupported', not " + in_quotes(status));
      }
    }
    if (resume_ && (!experiment_.out || dry_run_)) {
      throw Refusal(dry_run_ ? "give either --resume or --dry-run"
                             : "--resume needs --out, with the folder of the run");
    }
    const auto [file, overrides, launching] = experiment_.request(invocation);
    // The report is written last, which is too late to find its name taken.
    if (experiment_.out && !dry_run_) {
      check_run_report(*experiment_.out);
    }
    PendingRun pending(file, overrides, launching, invocation.search());
    return dry_run_ ? plan(pending) : measure(pending);
  }

  // Also for the other commands that take a model's folder.
  [[nodiscard]] std::optional<int> run_as_child(const Words& words) const override {
    if (words.size() == 3 && words[0] == open_command) {
      die_with_parent(std::stoi(words[1]));
      open_main(words[2]);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] int exit_code_of(const Results& results) const {
    const Status good = dry_run_ ? Status::pending : Status::ok;
    const bool fine = std::ranges::all_of(results.cases, [&](const CaseResult& result) {
      return result.status == good || (result.status == Status::unsupported && !allowed_.empty());
    });
    return fine ? 0 : failed_exit_code;
  }

  [[nodiscard]] int plan(PendingRun& pending) const {
    {
      ProgressView view;
      plan_cases(pending.results, pending.context, view);
    }
    print_result((verbose_ ? details_text(pending.results) : "") + plan_table(pending.results));
    return exit_code_of(pending.results);
  }

  [[nodiscard]] int measure(PendingRun& pending) const {
    OutputFolder output(experiment_.out, pending.results.name,
                        resume_ ? EarlierResults::resumed : EarlierResults::refused);
    if (resume_ && !std::filesystem::exists(output.results_file())) {
      print_message(paragraph("note: ", output.path().string() + " holds no results yet"));
    }
    int exit_code = failed_exit_code;
    try {
      ProgressView view;
      run_cases(pending.results, pending.context, output, view);
      exit_code = exit_code_of(pending.results);
    } catch (const Interrupted&) {
      print_error("interrupted; the repeats that finished are kept, and `--resume --out " +
                  output.path().string() + "` runs the rest");
      exit_code = interrupted_exit_code;
    } catch (const Refusal&) {
      throw;
    } catch (const std::exception& fault) {
      print_error(std::string(fault.what()) + "; the run stops here, and what was saved is kept");
    }
    print_message("\n");
    return std::max(exit_code, show(pending.results, output));
  }

  // Prints the results and writes the report. If one fails, the other is still done.
  [[nodiscard]] int show(const Results& results, const OutputFolder& output) const {
    int exit_code = 0;
    std::string text = (verbose_ ? details_text(results) : "") + results_table(results);
    if (std::error_code ignored; std::filesystem::exists(output.results_file(), ignored)) {
      text += "\n" + paragraph("Results: ", output.results_file().string());
      text += artifacts_text(results, output.path());
      try {
        text += paragraph("Report: ", write_run_report(output.path()).string());
      } catch (const std::exception& fault) {
        print_error(std::string("no report: ") + fault.what());
        exit_code = failed_exit_code;
      }
    }
    try {
      print_result(text);
    } catch (const std::system_error& fault) {
      print_error(fault.what());
      exit_code = failed_exit_code;
    }
    return exit_code;
  }

  ExperimentOptions experiment_;
  bool resume_ = false;
  bool dry_run_ = false;
  bool verbose_ = false;
  Words allowed_;  // each is "unsupported"
};

}  // namespace

std::unique_ptr<Command> make_run_command() {
  return std::make_unique<RunCommand>();
}

}  // namespace plugbench
