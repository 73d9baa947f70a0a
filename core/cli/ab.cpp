#include <algorithm>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/cli/experiment_file.hpp"
#include "core/cli/progress_view.hpp"
#include "core/compare/compare.hpp"
#include "core/experiment/printable.hpp"
#include "core/process/scoped_variables.hpp"
#include "core/report/results_json.hpp"
#include "core/report/results_table.hpp"
#include "core/run/interleave.hpp"
#include "core/views/views.hpp"

namespace plugbench {
namespace {

// All that one side needs, found as a run would find it with that side's variables set.
struct Variant {
  Properties variables;
  Registry registry;
  Machine machine;
  Experiment experiment;
};

Properties read_variables(const std::vector<std::string>& assignments) {
  Properties variables;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Refusal("--b-env " + in_quotes(assignment) +
                    ": write it as NAME=value, as in --b-env LD_LIBRARY_PATH=/opt/cudnn/lib");
    }
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

Variant find_variant(const Arguments& arguments, const Properties& variables,
                     const std::vector<std::string>& own_plugin_dirs) {
  const ScopedVariables scope(variables);
  Search search = plugin_search(this_program(), arguments.plugin_dirs, own_plugin_dirs);
  if (!variables.empty()) {
    search.cache_folder.clear();  // any variable may decide whether a plugin loads
  }
  Variant variant{variables, discover_for(arguments, search), read_machine()};
  variant.experiment = read_experiment_file(arguments, variant.registry, variant.machine);
  variant.machine.variables.insert(variables.begin(), variables.end());
  return variant;
}

// What the comparison would refuse, as far as it can be known before the run.
void refuse_unlike(const std::vector<Case>& a, const std::vector<Case>& b) {
  if (!std::ranges::equal(a, b, {}, &Case::id, &Case::id)) {
    throw Refusal("A and B do not have the same cases; change what decides them on both sides");
  }
  for (size_t i = 0; i < a.size(); ++i) {
    const char* key = a[i].model.type != b[i].model.type   ? "model"
                      : a[i].batch_size != b[i].batch_size ? "batch_size"
                      : a[i].replicas != b[i].replicas     ? "replicas"
                      : a[i].phase != b[i].phase           ? "phase"
                                                           : nullptr;
    if (key != nullptr) {
      throw Refusal("A and B would do different work in " + in_quotes(a[i].id) + ", since " +
                    in_quotes(key) + " differs; to see both, sweep it with `plugbench run`");
    }
  }
}

void warn_of_no_effect(const Arguments& arguments, const Variant& a, const Variant& b) {
  const std::vector<Case>& cases = b.experiment.cases;
  if (!arguments.overrides.side_b.empty() &&
      std::ranges::equal(a.experiment.cases, cases, {}, config_text, config_text)) {
    print_message(paragraph("warning: ", "--b changes nothing: A has those values too"));
  }
  const auto threads = b.variables.find("OMP_NUM_THREADS");
  const auto overrules = [&](const Case& config) {
    return config.threads != default_threads(b.machine);
  };
  if (threads != b.variables.end() && !threads->second.empty() &&
      std::ranges::any_of(cases, overrules)) {
    print_message(paragraph(
        "warning: ", "`threads` overrules OMP_NUM_THREADS; use --b threads=" + threads->second));
  }
}

void print_side(const char* title, const Results& results, const OutputFolder& output) {
  print_result(title + results_table(results) + "\n" +
               paragraph("Results: ", output.results_file().string()));
  print_result(paragraph("Report: ", write_run_report(output.path()).string()) + "\n");
}

}  // namespace

int ab_command(const Arguments& arguments) {
  Arguments without_b = arguments;
  without_b.overrides.side_b.clear();
  const Properties variables = read_variables(arguments.b_env);
  const Variant a = find_variant(without_b, {}, {});
  const Variant b = find_variant(arguments, variables, arguments.b_plugin_dirs);
  refuse_unlike(a.experiment.cases, b.experiment.cases);
  warn_of_no_effect(arguments, a, b);

  const Signals signals;
  const Host a_host{this_program(), a.registry, a.machine, signals, arguments.launching};
  const Host b_host{this_program(), b.registry, b.machine, signals, arguments.launching};
  Results a_results = pending_results(a.experiment, false, a_host);
  Results b_results = pending_results(b.experiment, false, b_host);
  const OutputFolder output(arguments.out, a.experiment.name);
  OutputFolder a_output(output.path() / "a", a.experiment.name);
  OutputFolder b_output(output.path() / "b", b.experiment.name);
  const auto write_reports = [&] {
    for (const OutputFolder* side : {&a_output, &b_output}) {
      if (std::filesystem::exists(side->results_file())) {
        write_run_report(side->path());
      }
    }
  };
  try {
    ProgressView view(a_results, b_results);
    interleave_cases({a_results, a_host, a_output, a.variables},
                     {b_results, b_host, b_output, b.variables}, view);
  } catch (const Interrupted&) {
    print_error("interrupted; the repeats that finished are kept in " + output.path().string());
    write_reports();
    return interrupted_exit_code;
  }
  write_reports();
  print_message("\n");
  print_side("A: ", a_results, a_output);
  print_side("B: ", b_results, b_output);

  CompareOptions options = arguments.compare;
  options.other_files_expected = !arguments.b_plugin_dirs.empty() || !variables.empty();
  options.identical_sides = !options.other_files_expected && arguments.overrides.side_b.empty();
  const CompareOutcome outcome = compare_folders({a_output.path()}, b_output.path(), options);
  print_result(outcome.text);
  return outcome.exit_code;
}

}  // namespace plugbench
