#include "core/host/components/components.hpp"

#include <format>

#include "core/base/system/files/fingerprint.hpp"

namespace plugbench {

Component load_component(const std::string& kind, const std::string& type,
                         const std::filesystem::path& file, RecordFile& records) {
  Component component{(kind == PB_KIND_BACKEND ? "back end" : kind) + " '" + type + "'", file};
  records.write(Progress{"loading", component.name});
  try {
    component.raw = find_component(open_plugin(file), kind, type);
  } catch (const std::exception& error) {
    throw pb::Error(component.name + ": cannot load " + file.string() + ": " + error.what());
  }
  if (component.raw == nullptr) {
    throw pb::Error(component.name + ": " + file.string() + " no longer holds it");
  }
  return component;
}

std::vector<std::string> launcher_of(const Component& collective, int32_t count,
                                     const std::optional<std::filesystem::path>& host_file) {
  using Words = std::vector<std::string>;
  const auto table = collective.table<PbCollectiveInterface>(PB_COLLECTIVE_ID);
  require_slots(collective.name, {{"launcher", table.launcher}});
  Words words;
  call_as(
      collective.name, table.launcher, count, host_file ? host_file->c_str() : nullptr, &words,
      +[](void* list, const char* word) { static_cast<Words*>(list)->emplace_back(word); });
  return words;
}

Components load_components(const Job& job, RecordFile& records) {
  const Case& config = job.config;
  if (job.task == Task::survey) {
    return {load_component(PB_KIND_BACKEND, config.device.backend, job.backend_file, records)};
  }
  // The supervisor has checked its own copies, but a replica on another machine has others.
  for (const auto& [kind, pinned] : config.pins) {
    const std::filesystem::path& file = kind == PB_KIND_MODEL     ? job.model_file
                                        : kind == PB_KIND_DATASET ? job.dataset_file
                                                                  : job.optimizer_file;
    if (const std::string found = sha256_of_file(file); found != pinned) {
      throw pb::Error(std::format("the {} is pinned to the SHA-256 {}, but {} has {} here", kind,
                                  pinned, file.string(), found));
    }
  }
  Components all{load_component(PB_KIND_BACKEND, config.device.backend, job.backend_file, records),
                 load_component(PB_KIND_MODEL, config.model.type, job.model_file, records),
                 load_component(PB_KIND_DATASET, config.dataset.type, job.dataset_file, records)};
  all.step_culprit = all.model.name;
  if (config.phase == PB_PHASE_TRAIN) {
    all.optimizer =
        load_component(PB_KIND_OPTIMIZER, config.optimizer.type, job.optimizer_file, records);
    all.step_culprit += " with " + all.optimizer.name;
  }
  all.step_culprit += " on " + all.backend.name;
  return all;
}

}  // namespace plugbench
