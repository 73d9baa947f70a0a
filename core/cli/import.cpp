#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/exchange/dlbench_config.hpp"
#include "core/exchange/tcnn_config.hpp"
#include "core/experiment/text_file.hpp"

namespace plugbench {

int import_command(const Arguments& arguments, const Search& search) {
  const Registry registry = discover(search);
  const std::string& file = arguments.operand;
  const std::string text = read_text_file(file, place_in({file, {}, true}));
  try {
    const Converted experiment = is_dlbench_config(file, text)
                                     ? import_dlbench_config(file, text, registry.components)
                                     : import_tcnn_config(file, text, registry.components);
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
