#include "core/worker/components.hpp"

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

Components load_components(const Job& job, RecordFile& records) {
  const Case& config = job.config;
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
