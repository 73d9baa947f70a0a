// Where plugins are looked for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace plugbench {

struct SearchFolder {
  std::filesystem::path path;  // absolute
  std::string origin;          // for people: "--plugin-dir", "bundled"
  int rank = 0;                // its components replace those of a lower one with the same name
  bool expected = false;       // its absence is worth a note
};

struct Search {
  std::filesystem::path program;  // that serves as the probe
  std::vector<SearchFolder> folders;
  std::filesystem::path cache_folder;  // empty for none
  double probe_seconds = 15;
};

// From the command line's folders and the environment. Those of side B, in `ab`, outrank all
// others. Throws Refusal.
Search plugin_search(const std::filesystem::path& program,
                     const std::vector<std::string>& plugin_dirs,
                     const std::vector<std::string>& b_plugin_dirs = {});

}  // namespace plugbench
