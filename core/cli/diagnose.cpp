#include "core/run/diagnose.hpp"

#include <algorithm>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/cli/experiment_file.hpp"
#include "core/cli/progress_view.hpp"
#include "core/report/diagnosis_views.hpp"
#include "core/report/results_table.hpp"

namespace plugbench {

int diagnose_command(const Arguments& arguments, const Search& search) {
  const Registry registry = discover_for(arguments, search);
  const Machine machine = read_machine();
  const Experiment experiment = read_experiment_file(arguments, registry, machine);
  const Signals signals;
  const Host host{search.program, registry, machine, signals, arguments.launching};
  Results results = pending_results(experiment, arguments.overrides.quick, host);
  OutputFolder output(arguments.out, results.name);
  std::vector<Diagnosis> diagnoses;
  {
    ProgressView view;
    diagnoses = diagnose_cases(results, host, output, view);
  }
  print_message("\n");

  std::string text = remarks_text(results);
  if (!diagnoses.empty()) {
    const std::filesystem::path file = output.path() / "diagnosis.json";
    replace_file(file, diagnosis_json(diagnoses), Durability::power_loss);
    text += "\n" + paragraph("Diagnosis: ", file.string()) + artifacts_text(results, output.path());
  }
  for (const Diagnosis& diagnosis : diagnoses) {
    text += "\n" + diagnosis_text(diagnosis);
  }
  print_result(std::string_view(text).substr(text.starts_with('\n') ? 1 : 0));
  const bool all_ok =
      std::all_of(results.cases.begin(), results.cases.begin() + std::ssize(experiment.cases),
                  [](const CaseResult& result) { return result.status == Status::ok; });
  return all_ok ? 0 : failed_exit_code;
}

}  // namespace plugbench
