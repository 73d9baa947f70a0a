#include "core/worker/components.hpp"

#include <format>

#include "core/registry/fingerprint.hpp"

namespace plugbench {
namespace {

// The supervisor has checked its own copies, but a replica on another machine has others.
void require_pinned(const Job& job) {
  for (const auto& [kind, pinned] : job.config.pins) {
    const std::filesystem::path& file = kind == PB_KIND_MODEL     ? job.model_file
                                        : kind == PB_KIND_DATASET ? job.dataset_file
                                                                  : job.optimizer_file;
    if (const std::string found = sha256_of_file(file); found != pinned) {
      throw pb::Error(std::format("the {} is pinned to the SHA-256 {}, but {} has {} here", kind,
                                  pinned, file.string(), found));
    }
  }
}

}  // namespace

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

Components load_components(const Job& job, RecordFile& records) {
  const Case& config = job.config;
  if (job.task != Task::survey) {
    require_pinned(job);
  }
  Components loaded;
  loaded.backend =
      load_component(PB_KIND_BACKEND, config.device.backend, job.backend_file, records);
  if (job.task == Task::survey) {
    return loaded;
  }
  loaded.model = load_component(PB_KIND_MODEL, config.model.type, job.model_file, records);
  loaded.dataset = load_component(PB_KIND_DATASET, config.dataset.type, job.dataset_file, records);
  loaded.step_culprit = loaded.model.name;
  if (config.phase == PB_PHASE_TRAIN) {
    loaded.optimizer =
        load_component(PB_KIND_OPTIMIZER, config.optimizer.type, job.optimizer_file, records);
    loaded.step_culprit += " with " + loaded.optimizer.name;
  }
  if (config.replicas > 1 && takes_steps(job.task)) {
    loaded.collective =
        load_component(PB_KIND_COLLECTIVE, collective_name, job.collective_file, records);
  }
  loaded.step_culprit += " on " + loaded.backend.name;
  return loaded;
}

}  // namespace plugbench
