#include "core/cli/experiment_options.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "core/base/formats/hub_cache.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/system/process/this_process.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/cli/command_line.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> configs_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().extension() == ".yaml") {
      names.push_back(entry.path().stem().string());
    }
  }
  std::ranges::sort(names);
  return names;
}

// The operand itself, unless it is a bare name that no file and no cached model has.
fs::path file_or_bundled_config(const std::string& operand) {
  fs::path given = operand;
  std::error_code ignored;
  const fs::file_type type = fs::symlink_status(given, ignored).type();
  // A folder may be called after the config whose results it holds.
  if (type != fs::file_type::not_found && !fs::is_directory(given, ignored)) {
    return given;
  }
  const fs::path folder = bundled_folder("configs");
  const std::vector<std::string> names = configs_in(folder);
  if (std::ranges::binary_search(names, operand)) {
    fs::path file = fs::canonical(folder / (operand + ".yaml"));
    print_message("Using the bundled config " + printable(file.string()) + "\n");
    return file;
  }
  const std::optional<HubName> on_hub = parse_hub_name(operand);
  if (type != fs::file_type::not_found || names.empty() ||
      (on_hub && (operand != on_hub->repository || find_hub_snapshot(*on_hub)))) {
    return given;
  }
  if (const std::string stem = given.stem().string(); std::ranges::binary_search(names, stem)) {
    throw Refusal(printable(operand) + ": there is no such file; for the bundled config, give " +
                  in_quotes(stem) +
                  (on_hub && !given.has_extension()
                       ? "\nFor a model on the hub, first run `plugbench fetch " + operand + "`."
                       : ""));
  }
  if (given.has_parent_path() || given.has_extension()) {
    return given;
  }
  const std::optional<std::string> near = nearest(operand, names);
  throw Refusal(in_quotes(operand) + " is neither a file nor a bundled config" +
                (near ? "; did you mean " + in_quotes(*near) + "?" : "") +
                "\nThe bundled configs are " + printable(joined(names)) + ".");
}

// Each line starts with the name of a machine. The rest of the line is for the launcher.
std::vector<std::string> read_host_names(const std::string& file) {
  std::ifstream lines(file);
  if (!lines) {
    throw Refusal("--hostfile " + in_quotes(file) + ": " + std::generic_category().message(errno));
  }
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find('#'));
    if (std::ranges::any_of(line, [](char c) { return c != '\t' && (c < ' ' || c > '~'); })) {
      throw Refusal("--hostfile " + in_quotes(file) +
                    ": mpirun reads this file too, so save it as ASCII with Unix line ends");
    }
    const std::vector<std::string> words = split(line, " \t");
    if (!words.empty() && seen.insert(words.front()).second) {
      names.push_back(words.front());
    }
  }
  if (names.empty()) {
    throw Refusal("--hostfile " + in_quotes(file) + " names no machine; give one on each line");
  }
  return names;
}

std::vector<std::string> launcher_words(const std::string& command) {
  std::vector<std::string> words;
  try {
    words = shell_words(command);
  } catch (const std::exception& fault) {
    throw Refusal("--launcher " + in_quotes(command) + ": " + fault.what());
  }
  if (words.empty()) {
    throw Refusal("--launcher needs a command, as in --launcher 'srun --mpi=pmix'");
  }
  return words;
}

}  // namespace

Launching read_launching(const std::optional<std::string>& host_file,
                         const std::optional<std::string>& launcher) {
  if (host_file && launcher) {
    throw Refusal("give either --hostfile or --launcher, with the machines in its own options");
  }
  if (host_file) {
    const std::vector<std::string> names = read_host_names(*host_file);
    return {.host_file = std::filesystem::absolute(*host_file),
            .machines = static_cast<int32_t>(names.size()),
            .host_names = names};
  }
  if (launcher) {
    const int64_t nodes = parse_integer(variable("SLURM_JOB_NUM_NODES")).value_or(1);
    return {.command = launcher_words(*launcher),
            .machines = static_cast<int32_t>(std::clamp<int64_t>(nodes, 1, INT32_MAX))};
  }
  return {};
}

Options ExperimentOptions::case_options() {
  return {
      {"set", "KEY=VALUE", &overrides.set, "override a key of the experiment, dotted if nested"},
      {"only", "KEY=VALUE", &overrides.only, "keep only the cases that have this value"},
      {"hostfile", "FILE", &host_file,
       "spread the replicas over the machines in this file, one a line, with mpirun"},
      {"launcher", "CMD", &launcher, "start replicas as `CMD -n COUNT PROGRAM...`, as with srun"}};
}

Options ExperimentOptions::all_options() {
  return Options{{"out", "DIR", &out, "write the results here (default: a new folder under runs/)"},
                 {"quick", "", &overrides.quick,
                  "run one short repeat of each case, unfit for comparisons"}} +
         case_options();
}

ExperimentRequest ExperimentOptions::request(const Invocation& invocation) const {
  ExperimentRequest request{.overrides = overrides,
                            .launching = read_launching(host_file, launcher)};
  request.overrides.machines = request.launching.machines;
  request.file = file_or_bundled_config(invocation.operands.front());
  return request;
}

}  // namespace plugbench
