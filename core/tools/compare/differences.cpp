// Lists what differs between the sides, other than their times.
#include <algorithm>

#include "core/base/text/strings.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

constexpr size_t shown_hash_digits = 12;

// Where the baselines disagree among themselves, each of their values is listed.
void add_differences(const char* area, const std::vector<Properties>& baselines,
                     const Properties& candidate, std::vector<Difference>& differences) {
  Properties keys = candidate;
  for (const Properties& baseline : baselines) {
    keys.insert(baseline.begin(), baseline.end());
  }
  for (const auto& [key, ignored] : keys) {
    std::vector<std::string> values;
    for (const Properties& baseline : baselines) {
      if (std::string value = value_in(baseline, key);
          std::ranges::find(values, value) == values.end()) {
        values.push_back(std::move(value));
      }
    }
    if (values.size() > 1) {
      std::ranges::replace(values, std::string(), std::string("(none)"));
    } else if (values.front() == value_in(candidate, key)) {
      continue;
    }
    differences.push_back({area, key, joined(values, " or "), value_in(candidate, key)});
  }
}

Properties machine_facts(const Results& run) {
  const Environment& environment = run.environment;
  Properties texts = environment.facts;
  const auto add = [&](const std::string& prefix, const Properties& more) {
    for (const auto& [key, value] : more) {
      texts[prefix + key] = value;
    }
  };
  add("variables.", environment.machine.variables);
  add("libraries.", environment.libraries);
  for (size_t i = 0; i < environment.gpus.size(); ++i) {
    add("gpus[" + std::to_string(i) + "].", environment.gpus[i]);
  }
  return texts;
}

// By content, since the same file may be installed anywhere.
Properties plugins_of(const Results& run) {
  Properties texts;
  for (const UsedPlugin& plugin : run.environment.plugins) {
    const std::string name =
        plugin.name.empty() ? std::filesystem::path(plugin.path).stem().string() : plugin.name;
    std::string& text = texts[name];
    text.append(text.empty() ? "" : ", ").append(plugin.version);
    text.append(plugin.version.empty() ? "sha256 " : " sha256 ");
    text.append(plugin.sha256.substr(0, shown_hash_digits));
  }
  return texts;
}

// By name without the version, so that an upgrade is one line.
Properties libraries_of(const Results& run) {
  std::set<std::string> paths;
  for (const CaseResult& result : run.cases) {
    paths.insert(result.loaded_libraries.begin(), result.loaded_libraries.end());
  }
  for (const UsedPlugin& plugin : run.environment.plugins) {
    paths.erase(plugin.path);
  }
  Properties texts;
  for (const std::string& path : paths) {
    const std::string file = path.substr(path.rfind('/') + 1);
    std::string& text = texts[file.substr(0, file.find(".so"))];
    text.append(text.empty() ? "" : ", ").append(path);
  }
  return texts;
}

}  // namespace

std::vector<Difference> environment_differences(std::span<const Results> baselines,
                                                const Results& candidate) {
  std::vector<Difference> differences;
  for (const auto& [area, texts_of] :
       {std::pair("environment", &machine_facts), std::pair("plugin", &plugins_of),
        std::pair("library", &libraries_of)}) {
    std::vector<Properties> texts(baselines.size());
    std::ranges::transform(baselines, texts.begin(), texts_of);
    add_differences(area, texts, texts_of(candidate), differences);
  }
  return differences;
}

std::vector<Difference> case_differences(const std::vector<Pairing>& pairings) {
  std::map<Difference, std::vector<std::string>> cases;
  for (const Pairing& pairing : pairings) {
    std::vector<Properties> configs;
    std::vector<Properties> devices;
    for (const Side& side : pairing.baselines) {
      if (side.result != nullptr) {
        configs.push_back(side.result->settings);
      }
      if (side.is_ok()) {
        devices.push_back(side.result->device);
      }
    }
    std::vector<Difference> own;
    if (pairing.candidate.result != nullptr && !configs.empty()) {
      add_differences("config", configs, pairing.candidate.result->settings, own);
    }
    if (pairing.candidate.is_ok() && !devices.empty()) {
      add_differences("device", devices, pairing.candidate.result->device, own);
    }
    for (const Difference& one : own) {
      cases[one].push_back(pairing.id);
    }
  }
  std::vector<Difference> differences;
  for (const auto& [one, ids] : cases) {
    differences.push_back(one);
    if (ids.size() < pairings.size()) {
      differences.back().cases = ids;
    }
  }
  return differences;
}

}  // namespace plugbench
