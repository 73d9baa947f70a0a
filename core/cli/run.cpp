#include <algorithm>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/cli/experiment_file.hpp"
#include "core/cli/progress_view.hpp"
#include "core/report/results_table.hpp"
#include "core/run/placement.hpp"
#include "core/run/supervisor.hpp"
#include "core/views/views.hpp"

namespace plugbench {
namespace {

int exit_code_of(const Results& results, const Arguments& arguments) {
  const Status good = arguments.dry_run ? Status::pending : Status::ok;
  const bool fine = std::ranges::all_of(results.cases, [&](const CaseResult& result) {
    return result.status == good ||
           (result.status == Status::unsupported && arguments.allow_unsupported);
  });
  return fine ? 0 : failed_exit_code;
}

int dry_run(Results& results, const Arguments& arguments, const Host& host) {
  {
    ProgressView view;
    plan_cases(results, host, view);
  }
  print_result((arguments.verbose ? details_text(results) : "") + plan_table(results));
  return exit_code_of(results, arguments);
}

int real_run(Results& results, const Arguments& arguments, const Host& host) {
  OutputFolder output(arguments.out, results.name,
                      arguments.resume ? EarlierResults::resumed : EarlierResults::refused);
  if (arguments.resume && !std::filesystem::exists(output.results_file())) {
    print_message(paragraph("note: ", output.path().string() + " holds no results yet"));
  }
  int exit_code = 0;
  try {
    ProgressView view;
    run_cases(results, host, output, view);
    exit_code = exit_code_of(results, arguments);
  } catch (const Interrupted&) {
    print_error("interrupted; the repeats that finished are kept, and `--resume --out " +
                output.path().string() + "` runs the rest");
    exit_code = interrupted_exit_code;
  } catch (const Refusal&) {
    throw;
  } catch (const std::exception& fault) {
    print_error(std::string(fault.what()) + "; the run stops here, and what was saved is kept");
    exit_code = failed_exit_code;
  }
  print_message("\n");
  std::string text = (arguments.verbose ? details_text(results) : "") + results_table(results);
  if (std::error_code ignored; std::filesystem::exists(output.results_file(), ignored)) {
    text += "\n" + paragraph("Results: ", output.results_file().string());
    text += artifacts_text(results, output.path());
    try {
      text += paragraph("Report: ", write_run_report(output.path()).string());
    } catch (const std::exception& fault) {
      print_error(std::string("no report: ") + fault.what());
      exit_code = std::max(exit_code, failed_exit_code);
    }
  }
  try {
    print_result(text);
  } catch (const std::system_error& fault) {
    print_error(fault.what());
    return std::max(exit_code, failed_exit_code);
  }
  return exit_code;
}

}  // namespace

int run_command(const Arguments& arguments, const Search& search) {
  if (arguments.resume && (!arguments.out || arguments.dry_run)) {
    throw Refusal(arguments.dry_run ? "give either --resume or --dry-run"
                                    : "--resume needs --out, with the folder of the run");
  }
  const Registry registry = discover_for(arguments, search);
  const Machine machine = read_machine();
  const Experiment experiment = read_experiment_file(arguments, registry, machine);
  const Signals signals;
  const Host host{search.program, registry, machine, signals, arguments.launching};
  Results results = pending_results(experiment, arguments.overrides.quick, host);
  return arguments.dry_run ? dry_run(results, arguments, host) : real_run(results, arguments, host);
}

}  // namespace plugbench
