// An install does not carry the libraries that must suit the machine, such as a GPU's. A bundled
// plugin that lacks one cannot be used, but there is nothing wrong with it.
#pragma once

#include <string>

#include "core/process/child.hpp"
#include "core/registry/plugin_file.hpp"

namespace plugbench {

// "needs libx.so.1, which was not found here" for such a plugin, and empty for any other.
inline std::string absent_library(const PluginFile& plugin) {
  const size_t end = plugin.broken.find(": cannot open shared object file: No such file");
  const std::filesystem::path bundled =
      this_program().parent_path().parent_path() / "lib/plugbench";
  if (end == std::string::npos || plugin.path.parent_path() != bundled) {
    return "";
  }
  return "needs " + plugin.broken.substr(0, end) + ", which was not found here";
}

}  // namespace plugbench
