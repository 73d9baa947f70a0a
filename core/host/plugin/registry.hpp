// Finds every component that can be used, without opening a plugin in this process.
#pragma once

#include <map>

#include "core/host/plugin/descriptor.hpp"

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

struct Registry {
  std::vector<PluginFile> files;  // in search order, the broken ones too
  // In search order, without the shadowed ones. A name that clashes is here once for each file.
  std::vector<ComponentInfo> components;
  std::map<std::string, std::string> clashes;  // by title: a sentence that names the files
  std::vector<std::string> notes;
  // By a model's file: the others that it reads along with that one, once it has been asked.
  std::map<std::filesystem::path, std::vector<std::filesystem::path>> companions;

  // The first of that name, or null.
  [[nodiscard]] const ComponentInfo* find(std::string_view kind, std::string_view name) const;
  // For a path that one of `components` has.
  [[nodiscard]] const PluginFile& file(const std::filesystem::path& path) const;
  // To follow a message that a component is missing: a line for each broken file, or nothing.
  [[nodiscard]] std::string broken_hint() const;
};

// Throws Interrupted.
Registry discover(const Search& search);
// Runs no plugin's code, so only the files that an earlier probe has read have their components.
std::vector<PluginFile> find_without_probing(const Search& search);

// An install does not carry the libraries that must suit the machine, such as a GPU's. A bundled
// plugin that lacks one cannot be used, but there is nothing wrong with it. For such a plugin this
// is "needs libx.so.1, which was not found here", and for any other it is empty.
std::string absent_library(const PluginFile& plugin);

}  // namespace plugbench
