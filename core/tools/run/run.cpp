#include "core/tools/run/run.hpp"

#include "core/tools/run/journal_folder.hpp"

namespace plugbench {

void run_cases(Results& results, const RunContext& context, OutputFolder& output,
               Observer& observer) {
  JournalFolder journal(output);
  Supervisor supervisor(results, context, output, observer, &journal);
  supervisor.check_early(1);
  for (size_t round = 0; any_pending(results); ++round) {
    for (size_t index = 0; index < results.cases.size(); ++index) {
      if (results.cases[index].repeats.size() <= round) {
        supervisor.tune(index);
        supervisor.repeat(index);
      }
    }
  }
  for (size_t index = 0; index < results.cases.size(); ++index) {
    supervisor.trace(index);
  }
}

}  // namespace plugbench
