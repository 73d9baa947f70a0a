// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/experiment/experiment.hpp"

namespace plugbench {

enum class Command {
  print,
  run,
  diagnose,
  list,
  describe,
  doctor,
  fetch,
  import_config,
  export_results
};

struct Arguments {
  Command command = Command::print;
  std::string operand;  // the text to print, or the command's file, folder or name
  std::vector<std::string> plugin_dirs;
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> to;
  std::optional<std::string> from;
  std::string format;
  Overrides overrides;
  bool dry_run = false;
  bool verbose = false;
  bool allow_unsupported = false;
  bool json = false;
};

// `words` leaves out the program's name. Throws Refusal.
Arguments parse_arguments(std::vector<std::string> words);

}  // namespace plugbench
