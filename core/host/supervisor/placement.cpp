#include "core/host/supervisor/placement.hpp"

#include <plugbench/draft/backend.h>
#include <plugbench/draft/collective.h>

#include <algorithm>
#include <set>

#include "core/base/formats/hub_cache.hpp"
#include "core/base/system/files/fingerprint.hpp"
#include "core/host/results/summary.hpp"
#include "core/host/supervisor/devices.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

std::array<fs::path, 5> files_of(const Job& job) {
  return {job.backend_file, job.model_file, job.dataset_file, job.optimizer_file,
          job.collective_file};
}

Placement place(CaseResult& result, const Registry& registry, Devices& devices) {
  const auto file_of = [&](const char* kind, const std::string& name) {
    if (const auto clash = registry.clashes.find(title_of(kind, name));
        clash != registry.clashes.end()) {
      result.status = Status::failed;
      result.error = clash->second;
      return fs::path();
    }
    const ComponentInfo* component = registry.find(kind, name);
    return component != nullptr ? component->file : fs::path();
  };
  Case& config = result.config;
  FoundDevice found = devices.find_for(config);
  config.device = found.device;
  result.device = std::move(found.description);
  if (found.status != Status::ok) {
    result.status = found.status;
    result.error = std::move(found.error);
  }
  Job job{.config = config,
          .backend_file = file_of(PB_KIND_BACKEND, config.device.backend),
          .model_file = file_of(PB_KIND_MODEL, config.model.type),
          .dataset_file = file_of(PB_KIND_DATASET, config.dataset.type),
          .optimizer_file = file_of(PB_KIND_OPTIMIZER, config.optimizer.type)};
  if (config.replicas > 1) {
    job.collective_file = file_of(PB_KIND_COLLECTIVE, collective_name);
    if (job.collective_file.empty() && result.status == Status::pending) {
      result.status = Status::unsupported;
      result.error = "'replicas' above 1 needs the " + title_of("collective", collective_name) +
                     ", which is not installed or cannot find Open MPI" + registry.broken_hint();
    }
  }
  // A whole model brings its own engine, which leaves the back end nothing to choose.
  const ComponentInfo* model = registry.find(PB_KIND_MODEL, config.model.type);
  const bool network =
      model != nullptr && std::ranges::count(model->interfaces, PB_NETWORK_ID) != 0;
  return {std::move(job), found.tunes && network, found.survey_failed};
}

std::vector<std::vector<WatchedFiles::File>> inputs_by_case(const Results& results,
                                                            const Registry& registry) {
  std::vector<std::vector<WatchedFiles::File>> groups;
  for (const CaseResult& result : results.cases) {
    const Case& config = result.config;
    std::vector<WatchedFiles::File>& inputs = groups.emplace_back();
    for (const auto& [kind, choice] : {std::pair{PB_KIND_MODEL, &config.model},
                                       {PB_KIND_DATASET, &config.dataset},
                                       {PB_KIND_OPTIMIZER, &config.optimizer}}) {
      const ComponentInfo* component = registry.find(kind, choice->type);
      for (size_t i = 0; component != nullptr && i < component->options.size(); ++i) {
        const OptionSchema& option = component->options[i];
        if (option.type == PB_VALUE_PATH && choice->options.has(option.name)) {
          inputs.push_back({kind + ("." + option.name),
                            path_or_hub_snapshot(choice->options.text(option.name)),
                            (option.flags & PB_OPTION_REQUIRED) != 0});
        }
      }
    }
    if (const auto& file = config.weights.load) {
      inputs.push_back({"weights.load", *file, true});
    }
  }
  return groups;
}

}  // namespace

Placements place_cases(Results& results, const RunContext& context,
                       const fs::path& scratch_parent) {
  Devices devices(context, scratch_parent);
  Placements placements;
  std::set<fs::path> used;
  for (CaseResult& result : results.cases) {
    placements.push_back(place(result, context.registry, devices));
    std::ranges::move(files_of(placements.back().job), std::inserter(used, used.end()));
    summarize(result, context.machine);
  }

  Environment& environment = results.environment;
  for (const PluginFile& plugin : context.registry.files) {
    if (used.contains(plugin.path)) {
      environment.plugins.push_back({plugin.name, plugin.version, plugin.path, plugin.sha256});
    }
  }
  for (const auto& [name, outcome] : devices.surveyed()) {
    if (const std::optional<DeviceSurvey>& survey = outcome.survey) {
      environment.libraries.insert(survey->libraries.begin(), survey->libraries.end());
      if (survey->accelerator) {
        environment.gpus.insert(environment.gpus.end(), survey->devices.begin(),
                                survey->devices.end());
      }
    }
  }
  if (!devices.auto_note().empty()) {
    results.notes.push_back(devices.auto_note());
  }
  return placements;
}

std::string changed_plugin(const Job& job, const Registry& registry) {
  for (const fs::path& file : files_of(job)) {
    if (file.empty()) {
      continue;
    }
    const PluginFile& probed = registry.file(file);
    std::error_code ignored;
    // A pin does not take the word of the file's times, or of the probe cache.
    const bool pinned = std::ranges::any_of(
        job.config.pins, [&](const auto& pin) { return pin.second == probed.sha256; });
    if ((pinned || file_stamp(file) != probed.stamp) &&
        (!fs::is_regular_file(file, ignored) || sha256_of_file(file) != probed.sha256)) {
      return file.string() + " changed during the run, so repeats would time different code";
    }
  }
  return "";
}

// A run that was written into a dataset's folder is no part of the data.
InputFiles::InputFiles(const Results& results, const RunContext& context)
    : WatchedFiles(inputs_by_case(results, context.registry), context.registry.companions,
                   "results.json", context.signals) {}

Properties InputFiles::data_fingerprints(size_t index) {
  // A model's optional paths may be where it writes.
  const auto is_read = [](const File& file) {
    return file.key.starts_with("dataset.") || (file.key.starts_with("model.") && file.required);
  };
  Properties fingerprints;
  for (const auto& [key, hash] : portable_hashes(index, is_read)) {
    fingerprints[key.starts_with("dataset.") ? split_key(key).second : key] = hash;
  }
  return fingerprints;
}

}  // namespace plugbench
