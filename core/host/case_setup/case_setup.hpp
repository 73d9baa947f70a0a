// Everything that one case runs on: device, data, optimizer, model and evaluator, opened and fitted
// to each other.
#pragma once

#include "core/host/case_setup/gradient_checksum.hpp"
#include "core/host/components/splits.hpp"
#include "core/host/evaluation/evaluator.hpp"
#include "core/host/replicas/gradient_averager.hpp"

namespace plugbench {

// What a worker has before it sets a case up. All of it outlives the case.
struct WorkerContext {
  const Job& job;
  const Case& config;
  const Components& components;
  RecordFile& records;
  Heartbeat& heartbeat;
  ReplicaGroup& replicas;
};

struct CaseSetup : WorkerContext {
  // Plans, and refuses all that can be refused cheaply, but allocates nothing large.
  explicit CaseSetup(const WorkerContext& worker);

  [[nodiscard]] Plan plan() const;
  // Fails as PB_OUT_OF_MEMORY, with the bytes needed, when `prepare` would not fit. Also refuses a
  // target or a place for weights or outputs that would fail only after the steps.
  void check_ahead() const;
  [[nodiscard]] Tuned tune() const;
  // Allocates, and loads the weights.
  void prepare();
  // Compares the replicas' weights, and saves them where the case asks for that.
  void finish_weights(Repeat& repeat) const;
  // Takes one more step for that, where the case asks for it.
  void save_outputs(Repeat& repeat) const;
  // For weights that are held in fewer bits: how far that moves the output, on the first batch.
  void measure_storage_loss(Repeat& repeat) const;
  // Ends the loading, and adds what the datasets and the set-up have to say.
  void conclude(Repeat& repeat);

  [[nodiscard]] bool trains() const { return config.phase == PB_PHASE_TRAIN; }
  [[nodiscard]] bool generates() const { return config.phase == PB_PHASE_GENERATE; }
  [[nodiscard]] bool has_random_data() const {
    return (data->info().flags & PB_DATASET_RANDOM) != 0;
  }
  // Otherwise an evaluation is only a by-product of timing.
  [[nodiscard]] bool asks_for_evaluation() const;

  std::vector<std::string> notes;
  double compilation_seconds = 0;
  double data_seconds = 0;           // the part of the set-up that touched the data
  double resident_load_seconds = 0;  // 0 in the other modes

  // Each member uses only those above it.
  Device device;
  PbContext context;
  Splits splits;
  std::unique_ptr<Dataset> data;       // what the steps read
  std::unique_ptr<Dataset> test_data;  // where evaluation reads another split
  ComponentChoice model_choice;
  pb::PackedOptions model_options;
  pb::PackedOptions optimizer_options;
  pb::PackedOptions tuned_choices;
  PbOptimizerInterface optimizer_table{};
  Handle optimizer;
  std::unique_ptr<GradientChecksum> gradient_checksum;  // in the soak of a whole model on the host
  std::unique_ptr<GradientAverager> averager;  // null unless several replicas train together
  PbModelRequest request{PB_MODEL_REQUEST_SIZE};
  std::unique_ptr<Model> model;
  std::unique_ptr<LoaderObserver> observer;  // for `prepare` to give to the loader, if there is one
  DataLoader loader;
  std::unique_ptr<Evaluator> evaluator;  // only on the first replica, and if anything is evaluated

 private:
  std::unique_ptr<Dataset> open_data(int32_t split);
  void set_up_training();
  void create_model(bool evaluates);
  const Dataset* data_to_evaluate();
  [[nodiscard]] DataLoader loader_in_file_order() const;
  [[nodiscard]] MemoryNeed memory() const;
  void check_memory() const;
  void check_files_fit_model() const;
  void check_files_ahead() const;
  void load_weights() const;
};

}  // namespace plugbench
