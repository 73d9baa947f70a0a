// Asks the models that offer files/1 whether they take a path, each in a child process.
#pragma once

#include "core/host/plugin/registry.hpp"

namespace plugbench {

// `PROGRAM internal-open PARENT_ID PLUGIN_FILE MODEL PATH` must call open_main.
inline constexpr const char* open_command = "internal-open";

struct FilesAnswer {
  enum class Kind { declined, taken, unusable, broken };

  Kind kind = Kind::declined;
  std::string model;
  std::string option;  // the one that gets the path
  std::string text;    // the experiment's keys if it is taken, or else what went wrong
};

// One answer for each such model. Throws Interrupted.
std::vector<FilesAnswer> ask_models(const std::string& path, const Registry& registry,
                                    const Search& search);

// The child's whole life.
[[noreturn]] void open_main(const std::filesystem::path& plugin_file, const std::string& model,
                            const std::string& path);

}  // namespace plugbench
