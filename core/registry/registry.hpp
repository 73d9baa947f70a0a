// Every component that can be used, found without opening a plugin in this process.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/registry/plugin_file.hpp"
#include "core/registry/search.hpp"

namespace plugbench {

struct Registry {
  std::vector<PluginFile> files;  // in search order, the broken ones too
  // In search order, without the shadowed ones. A name that clashes is here once for each file.
  std::vector<ComponentInfo> components;
  std::map<std::string, std::string> clashes;  // by title: a sentence that names the files
  std::vector<std::string> notes;

  // The first of that name, or null.
  [[nodiscard]] const ComponentInfo* find(std::string_view kind, std::string_view name) const;
  // For a path that one of `components` has.
  [[nodiscard]] const PluginFile& file(const std::filesystem::path& path) const;
  // To follow a message that a component is missing: a line for each broken file, or nothing.
  [[nodiscard]] std::string broken_hint() const;
};

// "model 'fcn5'"
std::string title_of(std::string_view kind, std::string_view name);

// The files in search order, with no code of theirs run. Each has its SHA-256 or is broken, and
// only those that an earlier probe described have components.
std::vector<PluginFile> unprobed_files(const Search& search);

// Throws Interrupted.
Registry discover(const Search& search);

}  // namespace plugbench
