#include "core/tools/ab/b_checks.hpp"

#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <set>

#include "core/base/formats/hub_cache.hpp"
#include "core/base/system/files/file_pattern.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;
using Files = std::set<fs::path>;

constexpr const char* preload = "LD_PRELOAD";
constexpr const char* library_path = "LD_LIBRARY_PATH";
constexpr const char* plugin_path = "PLUGBENCH_PLUGIN_PATH";

[[noreturn]] void refuse_b(const std::string& option, const std::string& cause) {
  throw Refusal(printable(option + ": " + cause) +
                "\nB would not differ from A as asked. To measure the noise, give no B at all.");
}

// The entries that B's value of a list of paths has, and A's lacks.
Words added_entries(const Properties& variables, const std::string& name) {
  const char* separators = name == preload ? ": " : ":";
  const Words of_a = split(variable(name.c_str()), separators);
  Words added = split(variables.contains(name) ? variables.at(name) : "", separators);
  std::erase_if(added, [&](const auto& entry) { return std::ranges::count(of_a, entry) > 0; });
  return added;
}

bool path_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The dynamic loader only warns of a preload that it cannot use. With the variable that ldd sets,
// it lists what it loads, and runs none of it.
void require_preloads(Properties variables) {
  const Words wanted = added_entries(variables, preload);
  if (wanted.empty()) {
    return;
  }
  variables["LD_TRACE_LOADED_OBJECTS"] = "1";
  constexpr double timeout_seconds = 120;
  const std::string listing =
      run_and_capture({this_program(), {"--version"}, variables}, Signals(), timeout_seconds)
          .output;
  for (const std::string& entry : wanted) {
    if (listing.find("\t" + entry + " ") == std::string::npos) {
      refuse_b("--b-env LD_PRELOAD",
               in_quotes(entry) + " cannot be preloaded: it " +
                   (path_exists(entry)
                        ? "is no shared library for this machine, or needs a '/' in its path"
                        : "does not exist"));
    }
  }
}

// Only its name tells that a variable holds paths.
void require_paths(const Properties& variables, const std::string& name) {
  const bool searched = name == library_path || name == plugin_path;
  const Words endings{"PATH", "_DIR", "_HOME", "_ROOT", "_LIB", "_LIBRARY"};
  if (name != "LD_AUDIT" &&
      std::ranges::none_of(endings, [&](const auto& end) { return name.ends_with(end); })) {
    return;
  }
  for (const std::string& entry : added_entries(variables, name)) {
    const bool is_path = searched || entry.starts_with('/') || entry.starts_with("./");
    // The loader expands tokens such as $ORIGIN.
    if (is_path && entry.find('$') == std::string::npos && !path_exists(entry)) {
      refuse_b("--b-env " + name,
               (name == library_path ? in_quotes(entry) : "a path in it") + " does not exist");
    }
  }
}

bool holds_any(const fs::path& folder, const Files& files) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  const auto is_inside = [&](const fs::path& file) {
    return std::ranges::mismatch(real, file).in1 == real.end();
  };
  if (!error && std::ranges::any_of(files, is_inside)) {
    return true;
  }
  // It may hold links to them.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (files.contains(fs::canonical(entry.path(), error))) {
      return true;
    }
  }
  return false;
}

// Without the keys that this case never reads.
Json effective_config(const CaseResult& result) {
  Case config = result.config;
  if (config.pipeline.mode != LoadMode::prefetch) {
    config.pipeline.workers = config.pipeline.depth = 0;
  }
  config.cuda_graph = config.cuda_graph && result.device.contains("uuid");
  config.device.index = config.device.index.value_or(0);
  return config_to_json(config);
}

void require_other_plugins(const std::string& option, const Words& folders, const Results& a,
                           const Results& b, const Registry& registry) {
  const std::vector<UsedPlugin>& of_a = a.environment.plugins;
  const auto name_of_file = [](const auto& plugin) { return fs::path(plugin.path).filename(); };
  Files changed;
  for (const UsedPlugin& plugin : b.environment.plugins) {
    if (std::ranges::count(of_a, plugin.sha256, &UsedPlugin::sha256) == 0) {
      changed.insert(plugin.path);
    }
  }
  for (const std::string& folder : folders) {
    for (const PluginFile& plugin : registry.files) {
      if (!plugin.broken.empty() && holds_any(folder, {plugin.path}) &&
          std::ranges::count(of_a, name_of_file(plugin), name_of_file) > 0) {
        refuse_b(option, plugin.path.string() + " is broken: " + plugin.broken);
      }
    }
    if (!holds_any(folder, changed)) {
      refuse_b(option, "a folder holds no plugin that the cases use and that differs from A's");
    }
  }
}

Files loaded_libraries(const Results& results) {
  Files files;
  for (const CaseResult& result : results.cases) {
    for (const Repeat& repeat : result.repeats) {
      files.insert(repeat.loaded_libraries.begin(), repeat.loaded_libraries.end());
    }
  }
  for (const UsedPlugin& plugin : results.environment.plugins) {
    files.erase(plugin.path);
  }
  return files;
}

// Where a case has failed, the comparison names a better cause than these checks could.
bool has_failed(const Results& results, const CompareOptions& options) {
  return std::ranges::any_of(results.cases, [&](const CaseResult& result) {
    const bool excused = result.status == Status::unsupported && options.allow_unsupported;
    return result.status != Status::ok && result.status != Status::pending && !excused;
  });
}

}  // namespace

void check_b_variables(const Properties& variables) {
  for (const auto& [name, value] : variables) {
    const char* of_a = std::getenv(name.c_str());
    const bool is_list = name == preload || name == library_path || name == plugin_path;
    if (is_list ? split(value, ": ") == split(variable(name.c_str()), ": ")
                : of_a != nullptr && value == of_a) {
      refuse_b("--b-env " + name, "A has that value too");
    }
    require_paths(variables, name);
  }
  require_preloads(variables);
}

void check_b_inputs(const Case& a, const Case& b, const Registry& b_registry) {
  const auto require = [](const std::string& key, const fs::path& path) {
    if (!path_exists(path) && files_matching(path).empty()) {
      throw Refusal("B's " + in_quotes(key) + " names a path that does not exist; correct it");
    }
  };
  if (b.weights.load && b.weights.load != a.weights.load) {
    require("weights.load", *b.weights.load);
  }
  for (const auto& [kind, part] :
       {std::pair(PB_KIND_MODEL, &Case::model), std::pair(PB_KIND_DATASET, &Case::dataset),
        std::pair(PB_KIND_OPTIMIZER, &Case::optimizer)}) {
    const pb::Options& of_a = (a.*part).options;
    const pb::Options& of_b = (b.*part).options;
    for (const OptionSchema& option : b_registry.find(kind, (b.*part).type)->options) {
      const std::string& name = option.name;
      // Outside a dataset, an optional path may be one that its plugin writes to.
      const bool is_input = option.type == PB_VALUE_PATH &&
                            (part == &Case::dataset || (option.flags & PB_OPTION_REQUIRED) != 0);
      if (is_input && of_b.has(name) &&
          (!of_a.has(name) || of_a.all().at(name) != of_b.all().at(name))) {
        require(std::string(kind).append(".").append(name), path_or_hub_snapshot(of_b.text(name)));
      }
    }
  }
}

void check_b_plan(const AbOptions& options, const Properties& variables, const Results& a,
                  const Results& b, const Registry& b_registry) {
  const auto agree = [&](auto part) {
    return std::ranges::equal(a.cases, b.cases, {}, part, part);
  };
  if (!options.overrides.side_b.empty() && agree(effective_config)) {
    refuse_b("--b", "it changes nothing, since A has those values too, or no case uses those keys");
  }
  if (variables.contains("OMP_NUM_THREADS") &&
      agree([](const CaseResult& result) { return result.config.threads; })) {
    refuse_b("--b-env OMP_NUM_THREADS",
             "B has as many threads as A. `threads` overrules this variable; use --b threads=N");
  }
  require_other_plugins("--b-plugin-dir", options.b_plugin_dirs, a, b, b_registry);
  require_other_plugins(std::string("--b-env ") + plugin_path,
                        added_entries(variables, plugin_path), a, b, b_registry);
}

void check_b_libraries(const AbOptions& options, const Properties& variables, const Results& a,
                       const Results& b) {
  if (has_failed(a, options.compare) || has_failed(b, options.compare)) {
    return;
  }
  const Files of_a = loaded_libraries(a);
  const Files of_b = loaded_libraries(b);
  Files only_b;
  std::ranges::set_difference(of_b, of_a, std::inserter(only_b, only_b.end()));
  for (const std::string name : {preload, library_path}) {
    if (variables.contains(name) && of_a == of_b) {
      refuse_b("--b-env " + name, "both sides loaded the same libraries");
    }
  }
  const Words folders = added_entries(variables, library_path);
  if (!folders.empty() && std::ranges::none_of(folders, [&](const std::string& folder) {
        return holds_any(folder, only_b) || folder.find('$') != std::string::npos;
      })) {
    refuse_b("--b-env LD_LIBRARY_PATH", "B loaded no other library from " + joined(folders));
  }
}

}  // namespace plugbench
