#include "core/cli/launching.hpp"

#include <algorithm>
#include <boost/program_options/parsers.hpp>
#include <fstream>
#include <set>

#include "core/experiment/experiment.hpp"
#include "core/experiment/node.hpp"
#include "core/experiment/number.hpp"
#include "core/machine/system_file.hpp"
#include "core/process/variable.hpp"

namespace plugbench {
namespace {

// The launcher reads the rest of each line.
int32_t count_machines(const std::string& file) {
  std::ifstream lines(file);
  if (!lines) {
    throw Refusal("--hostfile " + in_quotes(file) + ": " + std::generic_category().message(errno));
  }
  std::set<std::string> names;
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find('#'));
    if (std::ranges::any_of(line, [](char c) { return c != '\t' && (c < ' ' || c > '~'); })) {
      throw Refusal("--hostfile " + in_quotes(file) +
                    ": mpirun reads this file too, so save it as ASCII with Unix line ends");
    }
    const std::vector<std::string> words = split(line, " \t");
    if (!words.empty()) {
      names.insert(words.front());
    }
  }
  if (names.empty()) {
    throw Refusal("--hostfile " + in_quotes(file) + " names no machine; give one on each line");
  }
  return static_cast<int32_t>(names.size());
}

std::vector<std::string> words_of(const std::string& command) {
  std::vector<std::string> words;
  try {
    words = boost::program_options::split_unix(command);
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
    return {.host_file = std::filesystem::absolute(*host_file),
            .machines = count_machines(*host_file)};
  }
  if (launcher) {
    const int64_t nodes = parse_integer(variable("SLURM_JOB_NUM_NODES")).value_or(1);
    return {.command = words_of(*launcher),
            .machines = static_cast<int32_t>(std::clamp<int64_t>(nodes, 1, INT32_MAX))};
  }
  return {};
}

}  // namespace plugbench
