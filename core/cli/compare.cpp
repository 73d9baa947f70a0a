#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"

namespace plugbench {

int compare_command(const Arguments& arguments) {
  const std::vector<std::string>& folders = arguments.operands;
  if (arguments.across ? folders.size() != 1 : folders.size() < 2) {
    throw Refusal(
        "compare needs one or more baseline folders and then the new one, or one folder and "
        "--across KEY\nSee `plugbench compare --help`.");
  }
  const CompareOutcome outcome =
      arguments.across ? compare_across(folders.front(), *arguments.across, arguments.compare)
                       : compare_folders({folders.begin(), folders.end() - 1}, folders.back(),
                                         arguments.compare);
  print_result(outcome.text);
  return outcome.exit_code;
}

}  // namespace plugbench
