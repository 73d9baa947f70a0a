#include "core/registry/search.hpp"

#include <sstream>

#include "core/experiment/experiment.hpp"
#include "core/process/variable.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

// Empty when there is none. A relative value would lead into the current folder, so it is ignored,
// as the XDG specification asks.
fs::path user_folder(const char* name, const char* under_home, const char* ours) {
  if (const fs::path folder = variable(name); folder.is_absolute()) {
    return folder / "plugbench" / ours;
  }
  const fs::path home = variable("HOME");
  return home.is_absolute() ? home / under_home / "plugbench" / ours : fs::path();
}

double probe_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw Refusal("PLUGBENCH_PROBE_SECONDS is '" + text + "'; it must be a number above 0");
  }
  return seconds;
}

void add_given(Search& search, const char* option, const std::vector<std::string>& folders,
               int rank) {
  for (const std::string& folder : folders) {
    if (std::error_code error; !fs::is_directory(folder, error)) {
      throw Refusal(std::string(option) + " " + folder + ": " +
                    (error ? error.message() : "this is a file; give the folder that holds it"));
    }
    search.folders.push_back({fs::absolute(folder), option, rank, true});
  }
}

}  // namespace

Search plugin_search(const fs::path& program, const std::vector<std::string>& plugin_dirs,
                     const std::vector<std::string>& b_plugin_dirs) {
  Search search{program};
  add_given(search, "--b-plugin-dir", b_plugin_dirs, 2);
  add_given(search, "--plugin-dir", plugin_dirs, 1);
  std::istringstream list(variable("PLUGBENCH_PLUGIN_PATH"));
  for (std::string folder; std::getline(list, folder, ':');) {
    // In PATH an empty entry means the current folder. Here it never does.
    if (!folder.empty()) {
      search.folders.push_back({fs::absolute(folder), "PLUGBENCH_PLUGIN_PATH", 0, true});
    }
  }
  if (fs::path own = user_folder("XDG_DATA_HOME", ".local/share", "plugins"); !own.empty()) {
    search.folders.push_back({std::move(own), "your own", 0, false});
  }
  search.folders.push_back(
      {program.parent_path().parent_path() / "lib/plugbench", "bundled", 0, true});

  search.cache_folder = user_folder("XDG_CACHE_HOME", ".cache", "probes");
  if (const std::string text = variable("PLUGBENCH_PROBE_SECONDS"); !text.empty()) {
    search.probe_seconds = probe_seconds(text);
  }
  return search;
}

}  // namespace plugbench
