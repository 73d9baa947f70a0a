// The files of weights and outputs that a case loads and saves.
#include "core/base/formats/safetensors/checkpoint.hpp"
#include "core/host/case_setup/case_setup.hpp"

namespace plugbench {
namespace {

void check_outputs_can_be_saved(const Case& config, const Model& model) {
  if (config.phase == PB_PHASE_TRAIN) {
    throw pb::Error(
        "outputs.save: a step of training keeps no outputs; use 'phase: infer', with the file of "
        "weights.save as weights.load for a trained model");
  }
  if (config.outputs.save == config.weights.save) {
    throw pb::Error("outputs.save: weights.save names the same file; give each its own");
  }
  if (model.info().outputs.empty()) {
    throw pb::Error("outputs.save: " + model.name() + " has no outputs; leave the key out");
  }
  model.require_read();
}

std::filesystem::path file_in(const std::filesystem::path& folder, const std::string& name) {
  std::filesystem::create_directories(folder);
  return folder / name;
}

// `what` is PB_READ_WEIGHT or PB_READ_OUTPUT.
void save(const Model& model, int32_t what, const std::filesystem::path& file) {
  safetensors::write(
      file, what == PB_READ_WEIGHT ? model.info().weights : model.info().outputs,
      [&](size_t index, std::span<float> to) { model.read(what, index, to.data()); });
}

}  // namespace

void CaseSetup::check_files_fit_model() const {
  if (config.weights.load) {
    model->require_write();
    const safetensors::Checkpoint fits(*config.weights.load, model->info().weights, model->name());
  }
  if (config.weights.save) {
    model->require_read();
  }
  if (config.outputs.save) {
    check_outputs_can_be_saved(config, *model);
  }
}

void CaseSetup::check_files_ahead() const {
  const std::vector<pb::TensorInfo>& weights = model->info().weights;
  if (config.weights.load && job.task == Task::plan) {
    heartbeat.enter("checking the weights", components.model.name);
    const safetensors::Checkpoint checkpoint(*config.weights.load, weights, model->name());
    for (const pb::TensorInfo& weight : weights) {
      static_cast<void>(checkpoint.read(weight));
    }
  }
  for (const auto& [file, tensors] :
       {std::pair{config.weights.save, &weights}, {config.outputs.save, &model->info().outputs}}) {
    if (file && job.artifact_folder) {
      safetensors::check_writing(file_in(*job.artifact_folder, *file), *tensors);
    }
  }
}

void CaseSetup::load_weights() const {
  if (const std::vector<pb::TensorInfo>& weights = model->info().weights; config.weights.load) {
    heartbeat.enter("loading weights", components.model.name);
    const safetensors::Checkpoint checkpoint(*config.weights.load, weights, model->name());
    for (size_t index = 0; index < weights.size(); ++index) {
      model->write(index, checkpoint.read(weights[index]));
    }
  }
}

void CaseSetup::finish_weights(Repeat& repeat) const {
  if (averager) {
    heartbeat.enter("comparing the replicas' weights", components.model.name);
    replicas.check_same_weights(*model, repeat);
  }
  if (config.weights.save && job.artifact_folder) {
    heartbeat.enter("saving weights", components.model.name);
    save(*model, PB_READ_WEIGHT, file_in(*job.artifact_folder, *config.weights.save));
    repeat.artifacts["weights"] = *config.weights.save;
  }
}

void CaseSetup::save_outputs(Repeat& repeat) const {
  if (!config.outputs.save || !job.artifact_folder) {
    return;
  }
  heartbeat.enter("saving outputs", components.dataset.name);
  DataLoader first = loader_in_file_order();
  first.prepare();
  const PbTensor* fields = first.next();
  heartbeat.blame(components.step_culprit);
  model->step({PB_STEP_SIZE, config.phase, 0, fields, 1});
  save(*model, PB_READ_OUTPUT, file_in(*job.artifact_folder, *config.outputs.save));
  repeat.artifacts["outputs"] = *config.outputs.save;
}

}  // namespace plugbench
