#include <fcntl.h>

#include <set>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/exchange/npy.hpp"
#include "core/exchange/tcnn_results.hpp"
#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"
#include "core/report/units.hpp"
#include "core/run/output_folder.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

void write_to(const fs::path& file, std::string_view text, const StoredResults& source) {
  std::error_code ignored;
  const std::string option = "--to " + in_quotes(file.string());
  if (fs::equivalent(file, source.file, ignored)) {
    throw Refusal(option + " would overwrite the results; name another file");
  }
  if (!file.has_filename() || fs::is_directory(file, ignored)) {
    throw Refusal(option + " must name a file, not a folder");
  }
  const fs::file_status status = fs::symlink_status(file, ignored);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    replace_file(file, text, Durability::process_crash);
    return;
  }
  // A link, a pipe or a device is written through, where replacing would remove it.
  const Descriptor target = open_file(file, O_WRONLY | O_CREAT | O_TRUNC);
  if (!write_all(target.get(), text)) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot write " + file.string());
  }
}

void export_tcnn(const StoredResults& results, const std::optional<fs::path>& to) {
  const Converted exported = export_tcnn_results(results);
  for (const std::string& note : exported.notes) {
    print_error(note);
  }
  if (to) {
    write_to(*to, exported.text, results);
  } else {
    print_result(exported.text);
  }
}

std::vector<const StoredCase*> cases_with_steps(const StoredResults& results) {
  std::vector<const StoredCase*> timed;
  for (const StoredCase& one : results.cases) {
    if (one.step_seconds.empty()) {
      print_error(in_quotes(one.id) + " has no step times; its status is " + printable(one.status));
      continue;
    }
    if (std::ssize(one.step_seconds) < one.steps) {
      print_error(in_quotes(one.id) + " has the times of " +
                  count_text(std::ssize(one.step_seconds)) + " of its " +
                  counted(one.steps, "step") + ": the first ones of each repeat");
    }
    timed.push_back(&one);
  }
  if (timed.empty()) {
    throw std::runtime_error("no case in " + results.file.string() + " has step times");
  }
  return timed;
}

// Into the file `to` if that ends in .npy, and otherwise into a file for each case in that folder.
void export_npy(const StoredResults& results, const fs::path& to) {
  const std::vector<const StoredCase*> timed = cases_with_steps(results);
  const bool one_file = to.extension() == ".npy";
  if (one_file && timed.size() > 1) {
    throw Refusal("--to " + in_quotes(to.string()) + " can hold one case, and there are " +
                  std::to_string(timed.size()) + "; name a folder, to get a file for each");
  }
  if (std::error_code fault; !one_file && !fs::create_directories(to, fault) && fault) {
    throw Refusal("--to " + in_quotes(to.string()) +
                  " must be a folder, or a file that ends in .npy: " + fault.message());
  }
  std::set<std::string> taken;
  for (const StoredCase* one : timed) {
    std::string name = safe_name(one->id);
    for (int attempt = 2; !taken.insert(lower_case(name)).second; ++attempt) {
      name = safe_name(one->id) + "-" + std::to_string(attempt);
    }
    const fs::path file = one_file ? to : to / (name + ".npy");
    write_to(file, npy_bytes(one->step_seconds), results);
    print_result(printable(file.string()) + "\n");
  }
}

}  // namespace

int export_command(const Arguments& arguments) {
  if (arguments.format != "npy" && arguments.format != "tcnn") {
    throw Refusal(arguments.format.empty()
                      ? "export needs --format npy or tcnn\nSee `plugbench export --help`."
                      : "--format takes 'npy' or 'tcnn', not " + in_quotes(arguments.format));
  }
  const StoredResults results = read_results(arguments.operand);
  if (arguments.format == "npy") {
    export_npy(results, arguments.to.value_or(fs::absolute(results.file).parent_path() / ""));
  } else {
    export_tcnn(results, arguments.to);
  }
  return 0;
}

}  // namespace plugbench
