#include "core/host/plugin/registry.hpp"

#include <algorithm>
#include <format>
#include <set>

#include "core/base/formats/json.hpp"
#include "core/base/system/files/fingerprint.hpp"
#include "core/base/system/files/user_path.hpp"
#include "core/base/system/libraries/elf.hpp"
#include "core/base/system/libraries/exposure.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/system/process/this_process.hpp"
#include "core/base/text/strings.hpp"
#include "core/host/plugin/probe.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* bundled_plugins = "lib/plugbench";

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
    notes.push_back(std::format("cannot read the plugin folder {} ({}): {}", folder.path.string(),
                                folder.origin, error.message()));
  }
  return found;
}

FileCache cache_of(const Search& search) {
  return {search.cache_folder, file_stamp(search.program) + variable("LD_LIBRARY_PATH")};
}

// What an earlier probe found; or else just the path, stamp and hash; or why it is broken.
PluginFile inspect(const fs::path& name, const FileCache& cache) {
  // It keeps the name that it was found by, since another way to the same file may be safe.
  if (std::string exposure = why_unsafe_to_load(name); !exposure.empty()) {
    return {.path = name, .broken = std::move(exposure), .refused = true};
  }
  std::error_code error;
  const fs::path path = fs::canonical(name, error);
  if (error) {
    return {.path = name, .broken = "cannot follow the link: " + error.message()};
  }
  if (!fs::is_regular_file(path, error)) {
    return {.path = path, .broken = "it is not a regular file"};
  }
  const std::string stamp = file_stamp(path);
  if (const std::optional<std::string> remembered = cache.find(path, stamp)) {
    return decode_message<PluginFile>(*remembered);
  }
  try {
    return {path, stamp, sha256_of_file(path)};
  } catch (const std::system_error& fault) {
    return {.path = path, .stamp = stamp, .broken = fault.what()};
  }
}

// Adds the files to the registry with no code of theirs run, and returns the rank of each.
std::map<fs::path, int> find_files(Registry& registry, const Search& search) {
  std::map<fs::path, int> ranks;
  for (const SearchFolder& folder : search.folders) {
    for (const fs::path& name : plugin_names_in(folder, registry.notes)) {
      PluginFile plugin = inspect(name, cache_of(search));
      // One file, reached by two ways, does not clash with itself.
      if (ranks.emplace(plugin.path, folder.rank).second) {
        registry.files.push_back(std::move(plugin));
      }
    }
  }
  return ranks;
}

void probe_unknown_files(std::vector<PluginFile>& files, const Search& search) {
  std::vector<fs::path> paths;
  for (const PluginFile& plugin : files) {
    if (plugin.broken.empty() && !plugin.probed) {
      paths.push_back(plugin.path);
    }
  }
  std::vector<PluginFile> answers = probe_files(search.program, paths, search.probe_seconds);
  for (size_t i = 0; i < paths.size(); ++i) {
    PluginFile& found = answers[i];
    if (const std::string fault = header_fault(paths[i], search.program); !fault.empty()) {
      found = {.broken =
                   found.broken.empty() ? fault : std::format("{} ({})", fault, found.broken)};
    }
    PluginFile& plugin = *std::ranges::find(files, paths[i], &PluginFile::path);
    for (ComponentInfo& component : found.components) {
      component.file = plugin.path;
      component.sha256 = plugin.sha256;
    }
    found.path = plugin.path;
    found.stamp = plugin.stamp;
    found.sha256 = plugin.sha256;
    plugin = std::move(found);
    // The cause of a failure may lie outside the file: a missing library, a slow disk.
    if (plugin.broken.empty()) {
      cache_of(search).keep(plugin.path, plugin.stamp, encode_message(plugin));
    }
  }
}

void add_component(Registry& registry, const ComponentInfo& component,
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

Search plugin_search(const fs::path& program, const std::vector<std::string>& plugin_dirs,
                     const std::vector<std::string>& b_plugin_dirs) {
  Search search{.program = program,
                .cache_folder = xdg_path("XDG_CACHE_HOME", ".cache", "plugbench/probes")};
  const auto add_given = [&](const char* option, const std::vector<std::string>& folders,
                             int rank) {
    for (const std::string& folder : folders) {
      if (std::error_code error; !fs::is_directory(folder, error)) {
        throw Refusal(
            std::format("{} {}: {}", option, folder,
                        error ? error.message() : "this is a file; give the folder that holds it"));
      }
      search.folders.push_back({fs::absolute(folder), option, rank, true});
    }
  };
  add_given("--b-plugin-dir", b_plugin_dirs, 2);
  add_given("--plugin-dir", plugin_dirs, 1);
  // In PATH an empty entry means the current folder. Here it is left out.
  for (const std::string& folder : split(variable("PLUGBENCH_PLUGIN_PATH"), ":")) {
    search.folders.push_back({fs::absolute(folder), "PLUGBENCH_PLUGIN_PATH", 0, true});
  }
  if (fs::path own = xdg_path("XDG_DATA_HOME", ".local/share", "plugbench/plugins"); !own.empty()) {
    search.folders.push_back({std::move(own), "your own", 0, false});
  }
  search.folders.push_back(
      {program.parent_path().parent_path() / bundled_plugins, "bundled", 0, true});
  search.probe_seconds = seconds_variable("PLUGBENCH_PROBE_SECONDS", search.probe_seconds);
  return search;
}

const ComponentInfo* Registry::find(std::string_view kind, std::string_view name) const {
  const auto found = std::ranges::find_if(components, [&](const ComponentInfo& component) {
    return component.kind == kind && component.name == name;
  });
  return found != components.end() ? &*found : nullptr;
}

const PluginFile& Registry::file(const fs::path& path) const {
  return files.at(std::ranges::find(files, path, &PluginFile::path) - files.begin());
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

Registry discover(const Search& search) {
  Registry registry;
  const std::map<fs::path, int> ranks = find_files(registry, search);
  probe_unknown_files(registry.files, search);
  for (const PluginFile& plugin : registry.files) {
    for (const ComponentInfo& component : plugin.components) {
      add_component(registry, component, ranks);
    }
  }
  return registry;
}

std::vector<PluginFile> find_without_probing(const Search& search) {
  Registry registry;
  find_files(registry, search);
  return std::move(registry.files);
}

std::string absent_library(const PluginFile& plugin) {
  const bool absent = !plugin.missing_library.empty() &&
                      plugin.path.parent_path() == install_prefix() / bundled_plugins;
  return absent ? "needs " + plugin.missing_library + ", which was not found here" : "";
}

}  // namespace plugbench
