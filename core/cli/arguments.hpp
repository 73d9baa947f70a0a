// The command line, parsed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/compare/compare.hpp"
#include "core/experiment/experiment.hpp"
#include "core/worker/job.hpp"

namespace plugbench {

enum class Command {
  print,
  run,
  diagnose,
  profile,
  compare,
  report,
  ab,
  list,
  describe,
  doctor,
  fetch,
  import_config,
  export_results,
  plugin_new,
  plugin_check
};

constexpr bool runs_experiment(Command command) {
  return command == Command::run || command == Command::diagnose || command == Command::profile ||
         command == Command::ab;
}

struct Arguments {
  Command command = Command::print;
  std::string operand;  // the text to print, or the command's file, folder or name
  std::vector<std::string> plugin_dirs;
  std::vector<std::string> operands;  // all of them, where a command takes several
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> to;
  std::optional<std::string> from;
  std::string format;
  std::map<std::string, std::string> views;  // of `report`: html, csv or markdown, and its file
  Overrides overrides;
  Launching launching;
  CompareOptions compare;
  std::optional<std::string> across;
  std::vector<std::string> b_env;  // NAME=value
  std::vector<std::string> b_plugin_dirs;
  bool resume = false;
  bool dry_run = false;
  bool verbose = false;
  bool allow_unsupported = false;
  bool json = false;
};

// `words` leaves out the program's name. Throws Refusal.
Arguments parse_arguments(std::vector<std::string> words);

}  // namespace plugbench
