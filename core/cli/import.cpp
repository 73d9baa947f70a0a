#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/exchange/tcnn_config.hpp"

namespace plugbench {

int import_command(const Arguments& arguments, const Search& search) {
  const Registry registry = discover(search);
  try {
    const Converted experiment = import_tcnn_config(arguments.operand, registry.components);
    for (const std::string& note : experiment.notes) {
      print_error(note);
    }
    print_result(experiment.text);
  } catch (const UnknownComponent& refusal) {
    throw Refusal(refusal.what() + registry.broken_hint());
  }
  return 0;
}

}  // namespace plugbench
