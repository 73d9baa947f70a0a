#include <set>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/report/output_file.hpp"
#include "core/views/views.hpp"

namespace plugbench {

int report_command(const Arguments& arguments) {
  std::vector<StoredResults> runs;
  runs.reserve(arguments.operands.size());
  for (const std::string& folder : arguments.operands) {
    runs.push_back(read_results(folder));
  }
  if (arguments.views.empty()) {
    print_result(markdown_report(runs));
    return 0;
  }
  // Every name is checked before the first file is written.
  std::map<std::string, OutputFile> files;
  std::set<std::filesystem::path> taken;
  for (const auto& [view, file] : arguments.views) {
    if (file != "-") {
      files.try_emplace(view, "--" + view, file, runs);
    }
    if (!taken.insert(std::filesystem::absolute(file).lexically_normal()).second) {
      throw Refusal("two views would go to " + in_quotes(file) + "; give each its own file");
    }
  }
  for (const auto& [view, file] : arguments.views) {
    const auto render = view == "html" ? html_report : view == "csv" ? csv_report : markdown_report;
    if (file == "-") {
      print_result(render(runs));
    } else {
      files.at(view).write(render(runs));
    }
  }
  return 0;
}

}  // namespace plugbench
