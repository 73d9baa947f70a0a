#include "core/registry/registry.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "core/library/exposure.hpp"
#include "core/process/variable.hpp"
#include "core/registry/absent_library.hpp"
#include "core/registry/elf_header.hpp"
#include "core/registry/fingerprint.hpp"
#include "core/registry/probe.hpp"
#include "core/registry/probe_cache.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> plugin_names_in(const SearchFolder& folder, std::vector<std::string>& notes) {
  std::set<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.path, error); !error && entry != end(entry);
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.extension() == ".so" && !path.filename().string().starts_with('.')) {
      found.insert(path);
    }
  }
  if (error && (folder.expected || error != std::errc::no_such_file_or_directory)) {
    notes.push_back("cannot read the plugin folder " + folder.path.string() + " (" + folder.origin +
                    "): " + error.message());
  }
  return found;
}

PluginFile locate(const fs::path& name) {
  // It keeps the name that it was found by, since another way to the same file may be safe.
  if (std::string exposure = exposure_of(name); !exposure.empty()) {
    return {.path = name, .broken = std::move(exposure), .refused = true};
  }
  std::error_code error;
  PluginFile plugin{fs::canonical(name, error)};
  if (error) {
    plugin.path = name;
    plugin.broken = "cannot follow the link: " + error.message();
  } else if (!fs::is_regular_file(plugin.path, error)) {
    plugin.broken = "it is not a regular file";
  }
  plugin.stamp = file_stamp(plugin.path);
  return plugin;
}

void adopt(PluginFile& plugin, PluginFile found) {
  found.path = plugin.path;
  found.stamp = plugin.stamp;
  for (ComponentInfo& component : found.components) {
    component.file = plugin.path;
    component.sha256 = found.sha256;
  }
  plugin = std::move(found);
}

ProbeCache cache_of(const Search& search) {
  return {search.cache_folder, file_stamp(search.program) + variable("LD_LIBRARY_PATH")};
}

// Adds the files to the registry, and returns the rank of each.
std::map<fs::path, int> find_files(Registry& registry, const Search& search) {
  std::map<fs::path, int> ranks;
  for (const SearchFolder& folder : search.folders) {
    for (const fs::path& name : plugin_names_in(folder, registry.notes)) {
      PluginFile plugin = locate(name);
      // One file, reached by two ways, does not clash with itself.
      if (ranks.emplace(plugin.path, folder.rank).second) {
        registry.files.push_back(std::move(plugin));
      }
    }
  }
  return ranks;
}

// Gives each file what the cache knows of it, or else its hash. Returns those that need a probe.
std::vector<PluginFile*> recall_files(std::vector<PluginFile>& files, const ProbeCache& cache) {
  std::vector<PluginFile*> unknown;
  for (PluginFile& plugin : files) {
    if (!plugin.broken.empty()) {
      continue;
    }
    if (std::optional<PluginFile> remembered = cache.find(plugin.path, plugin.stamp)) {
      adopt(plugin, std::move(*remembered));
      continue;
    }
    try {
      plugin.sha256 = sha256_of_file(plugin.path);
      unknown.push_back(&plugin);
    } catch (const std::system_error& fault) {
      plugin.broken = fault.what();
    }
  }
  return unknown;
}

void describe_files(std::vector<PluginFile>& files, const Search& search) {
  const ProbeCache cache = cache_of(search);
  const std::vector<PluginFile*> unknown = recall_files(files, cache);
  std::vector<fs::path> paths(unknown.size());
  std::ranges::transform(unknown, paths.begin(), &PluginFile::path);
  std::vector<PluginFile> probed = probe_files(search.program, paths, search.probe_seconds);
  for (size_t i = 0; i < probed.size(); ++i) {
    if (std::string fault = header_fault(paths[i], search.program); !fault.empty()) {
      if (!probed[i].broken.empty()) {
        fault.append(" (").append(probed[i].broken).append(")");
      }
      probed[i] = {.broken = std::move(fault)};
    }
    probed[i].sha256 = unknown[i]->sha256;
    adopt(*unknown[i], std::move(probed[i]));
    cache.keep(*unknown[i]);
  }
}

void enter(Registry& registry, const ComponentInfo& component,
           const std::map<fs::path, int>& ranks) {
  const std::string title = title_of(component.kind, component.name);
  if (const ComponentInfo* first = registry.find(component.kind, component.name)) {
    if (ranks.at(first->file) > ranks.at(component.file)) {
      registry.notes.push_back(title + " from " + first->file.string() + " shadows the one in " +
                               component.file.string());
      return;
    }
    const std::string opening =
        title + " is defined more than once; remove all but one of " + first->file.string();
    registry.clashes.try_emplace(title, opening).first->second += " and " + component.file.string();
  }
  registry.components.push_back(component);
}

}  // namespace

const ComponentInfo* Registry::find(std::string_view kind, std::string_view name) const {
  const auto found = std::ranges::find_if(components, [&](const ComponentInfo& component) {
    return component.kind == kind && component.name == name;
  });
  return found != components.end() ? &*found : nullptr;
}

const PluginFile& Registry::file(const fs::path& path) const {
  const auto found = std::ranges::find(files, path, &PluginFile::path);
  if (found == files.end()) {
    throw std::logic_error(path.string() + " is not among the plugins");
  }
  return *found;
}

std::string Registry::broken_hint() const {
  std::string lines;
  std::string unused;
  for (const PluginFile& plugin : files) {
    if (const std::string need = absent_library(plugin); !need.empty()) {
      unused += "\n  " + plugin.path.filename().string() + " " + need;
    } else if (!plugin.broken.empty()) {
      lines += "\n  " + plugin.path.string() + ": " + plugin.broken;
    }
  }
  return (lines.empty() ? "" : "\nIt may be in a plugin file that is broken:" + lines) +
         (unused.empty() ? "" : "\nThese plugins are not in use on this machine:" + unused);
}

std::string title_of(std::string_view kind, std::string_view name) {
  return std::string(kind).append(" '").append(name).append("'");
}

std::vector<PluginFile> unprobed_files(const Search& search) {
  Registry registry;
  find_files(registry, search);
  recall_files(registry.files, cache_of(search));
  return std::move(registry.files);
}

Registry discover(const Search& search) {
  Registry registry;
  const std::map<fs::path, int> ranks = find_files(registry, search);
  describe_files(registry.files, search);
  for (const PluginFile& plugin : registry.files) {
    for (const ComponentInfo& component : plugin.components) {
      enter(registry, component, ranks);
    }
  }
  return registry;
}

}  // namespace plugbench
