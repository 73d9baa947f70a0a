#include "core/tools/ab/ab.hpp"

#include <algorithm>

#include "core/base/system/process/console.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/strings.hpp"
#include "core/host/experiment_schema/redaction.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/ab/b_checks.hpp"
#include "core/tools/ab/round_judge.hpp"
#include "core/tools/compare/pairing.hpp"
#include "core/tools/load_experiment/load_experiment.hpp"
#include "core/tools/views/results_table.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

Properties parse_variables(const std::vector<std::string>& assignments) {
  Properties variables;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw Refusal("write each --b-env as NAME=value, as in LD_LIBRARY_PATH=/opt/cudnn/lib");
    }
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

// Each side's page must be free to write, and no file of the comparison may take a side's place.
void check_output_paths(const fs::path& out, const ComparisonOutput& comparison) {
  const fs::path real = fs::weakly_canonical(fs::absolute(out));
  for (const char* side : {"a", "b"}) {
    check_run_report(out / side);
    for (const OutputFile& file : comparison.files()) {
      const fs::path path = file.real_path();
      for (const char* name : {"results.json", "report.html"}) {
        if (const fs::path own = real / side / name;
            std::ranges::mismatch(path, own).in1 == path.end()) {
          throw Refusal(file.title() + " is where the run itself writes; name another file");
        }
      }
    }
  }
}

LoadedExperiment load_a(const AbOptions& options) {
  Overrides overrides = options.overrides;
  overrides.side_b.clear();
  return load_experiment(options.file, overrides,
                         plugin_search(this_program(), options.plugin_dirs));
}

LoadedExperiment load_b(const AbOptions& options, const Properties& variables) {
  const ScopedVariables scope(variables);
  Search search = plugin_search(this_program(), options.plugin_dirs, options.b_plugin_dirs);
  if (!variables.empty()) {
    search.cache_folder.clear();  // any variable may decide whether a plugin loads
  }
  return load_experiment(options.file, options.overrides, search);
}

// Adds B's variables to its machine, and returns the environment of its workers. The machine has
// the values of those that are known to change speed. Any other value could be a secret.
Properties record_variables(const Properties& variables, Machine& machine) {
  Properties environment = variables;
  for (const auto& [name, value] : variables) {
    if (machine.variables.try_emplace(name, value.empty() ? "" : "(value not recorded)").second) {
      environment[secret_variables].append(name).append(":");
    }
    environment[forwarded_variables].append(name).append(":");
  }
  return environment;
}

void require_same_work(const std::vector<Case>& a, const std::vector<Case>& b) {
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

// A condition that --b sets needs no --vary.
CompareOptions compare_options_of(const AbOptions& options, const std::vector<Case>& cases) {
  CompareOptions compare = options.compare;
  for (const std::string& assignment : options.overrides.side_b) {
    const std::vector<std::string> words = split(assignment, "= ");
    if (const auto condition = condition_of(words.empty() ? "" : words.front())) {
      compare.varied.insert(*condition);
    }
  }
  compare.identical_sides =
      options.overrides.side_b.empty() && options.b_env.empty() && options.b_plugin_dirs.empty();
  if (compare.metric.ends_with("_to_target") &&
      std::ranges::none_of(cases, [](const Case& one) { return one.measure.until.has_value(); })) {
    throw Refusal("--metric " + printable(compare.metric) +
                  ": no case has a target; set measure.until");
  }
  return compare;
}

// `name` is what a refusal calls these results.
Results plan_side(const char* name, const Experiment& experiment, const RunContext& context,
                  const Properties& environment, Observer& observer) {
  const ScopedVariables scope(environment);
  Results results = pending_results(experiment, false, context);
  results.file = name;
  InputFiles inputs(results, context);  // first, since a plan puts `${NAME}` back into the paths
  plan_cases(results, context, observer);
  for (size_t index = 0; index < results.cases.size(); ++index) {
    results.cases[index].data_fingerprints = inputs.data_fingerprints(index);
    summarize(results.cases[index], context.machine);
  }
  return results;
}

// A round needs a repeat of each side.
void match_repeats(Experiment& a, Experiment& b) {
  for (size_t i = 0; i < a.cases.size(); ++i) {
    int64_t& of_a = a.cases[i].measure.repeats;
    int64_t& of_b = b.cases[i].measure.repeats;
    of_a = of_b = std::max(of_a, of_b);
  }
}

void write_reports(const SideRun& a, const SideRun& b) {
  for (const SideRun* side : {&a, &b}) {
    if (fs::exists(side->output.results_file())) {
      write_run_report(side->output.path());
    }
  }
}

std::string side_text(const char* title, const SideRun& side) {
  return title + results_table(side.results) + "\n" +
         paragraph("Results: ", side.output.results_file().string()) +
         paragraph("Report: ", (side.output.path() / "report.html").string()) + "\n";
}

}  // namespace

int run_ab(const AbOptions& options, const MakeObserver& make_observer) {
  const double deadline_seconds = now_seconds() + options.max_seconds;
  const Properties variables = parse_variables(options.b_env);
  check_b_variables(variables);
  const ComparisonOutput comparison_output(options.compare);
  if (options.out) {
    check_output_paths(*options.out, comparison_output);
  }
  LoadedExperiment a = load_a(options);
  LoadedExperiment b = load_b(options, variables);
  const Properties b_environment = record_variables(variables, b.machine);
  require_same_work(a.experiment.cases, b.experiment.cases);
  match_repeats(a.experiment, b.experiment);
  for (size_t i = 0; i < b.experiment.cases.size(); ++i) {
    check_b_inputs(a.experiment.cases[i], b.experiment.cases[i], b.registry);
  }
  const CompareOptions compare = compare_options_of(options, a.experiment.cases);

  const Signals signals;
  const RunContext a_context{a.registry, a.machine, signals, options.launching};
  const RunContext b_context{b.registry, b.machine, signals, options.launching};
  // Refuses now whatever the comparison would refuse after the run.
  if (!compare.identical_sides) {
    const Results a_plan =
        plan_side("A", a.experiment, a_context, {}, *make_observer(nullptr, nullptr));
    const Results b_plan =
        plan_side("B", b.experiment, b_context, b_environment, *make_observer(nullptr, nullptr));
    check_b_plan(options, variables, a_plan, b_plan, b.registry);
    for (size_t i = 0; i < a_plan.cases.size(); ++i) {
      require_alike({&a_plan, &a_plan.cases[i]}, {&b_plan, &b_plan.cases[i]}, compare);
    }
  }

  const EarlierResults earlier = options.resume ? EarlierResults::resumed : EarlierResults::refused;
  const OutputFolder output(options.out, a.experiment.name, earlier);
  SideRun a_run{pending_results(a.experiment, false, a_context),
                a_context,
                {output.path() / "a", a.experiment.name, earlier}};
  SideRun b_run{pending_results(b.experiment, false, b_context),
                b_context,
                {output.path() / "b", b.experiment.name, earlier},
                b_environment};
  a_run.results.file = a_run.output.results_file();
  b_run.results.file = b_run.output.results_file();
  RoundJudge judge(a_run, b_run, compare, output.path());
  try {
    const std::unique_ptr<Observer> observer = make_observer(&a_run.results, &b_run.results);
    const auto after_first_round = [&] {
      check_b_libraries(options, variables, a_run.results, b_run.results);
      require_metric(compare.metric, b_run.results);
    };
    interleave_cases(
        a_run, b_run, *observer,
        {[&] { judge.begin(); }, after_first_round, [&] { return judge.undecided(*observer); }},
        deadline_seconds);
  } catch (const Interrupted&) {
    print_error("interrupted; the repeats that finished are kept, and `--resume --out " +
                output.path().string() + "` goes on");
    write_reports(a_run, b_run);
    return interrupted_exit_code;
  }
  write_reports(a_run, b_run);
  print_message("\n");
  print_result(side_text("A: ", a_run) + side_text("B: ", b_run));
  return comparison_output.publish(judge.comparison());
}

}  // namespace plugbench
