#include "core/host/case_setup/case_setup.hpp"

#include <format>

#include "core/base/formats/safetensors/checkpoint.hpp"
#include "core/base/system/machine/free_memory.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

Device open_device(const WorkerContext& worker) {
  const Component& backend = worker.components.backend;
  const Case& config = worker.config;
  worker.heartbeat.enter("opening the device", backend.name);
  const auto table = backend.table<PbBackendInterface>(PB_BACKEND_ID);
  const int32_t place = worker.replicas.local_rank();
  int32_t index = config.device.index.value_or(table.queues != nullptr ? place : 0);
  if (place < std::ssize(config.devices)) {
    index = static_cast<int32_t>(config.devices[place]);
  } else if (!config.devices.empty()) {
    throw pb::Unsupported(std::format("this machine has {} replicas, and 'devices' names only {}",
                                      worker.replicas.local_count(), config.devices.size()));
  }
  return {backend.name, table, index, config.threads};
}

PbContext context_for(PbContext context, const Case& config, int32_t rank) {
  context.phase = config.phase;
  context.precision = config.precision;
  context.seed = config.seed;
  context.replica = rank;
  context.replica_count = config.replicas;
  return context;
}

pb::Options with_texts(pb::Options options, const Properties& texts) {
  for (const auto& [name, value] : texts) {
    options.set(name, value);
  }
  return options;
}

// A model that checks its own steps must know which batches and weights to expect. No option that a
// component declares can have a dot in its name.
Properties host_keys_for_model(const Case& config) {
  Properties keys{{"pipeline.mode", name_of(config.pipeline.mode)}};
  if (config.weights.load) {
    keys["weights.load"] = config.weights.load->string();
  }
  return keys;
}

bool target_needs_evaluator(const Measure& measure) {
  return measure.until && measure.until->metric != "loss";
}

double gibibytes(uint64_t bytes) {
  return static_cast<double>(bytes) / (1 << 30);
}

void require_room(uint64_t needed, uint64_t available, const char* memory,
                  const std::string& remedy) {
  if (needed > available) {
    throw pb::Error(
        std::format("needs {}{} bytes ({:.2f} GiB) of {}, and {} ({:.2f} GiB) are available; {}",
                    needed == too_many_bytes ? "over " : "", needed, gibibytes(needed), memory,
                    available, gibibytes(available), remedy),
        PB_OUT_OF_MEMORY);
  }
}

// Empty unless the parameters would not fit with any batch. Their gradients need not all be held.
std::string blame_parameters(const CaseSetup& setup, uint64_t available) {
  const int32_t precision = setup.config.precision;
  const bool halves =
      !setup.trains() && (precision == PB_PRECISION_BF16 || precision == PB_PRECISION_FP16);
  const int64_t states =
      setup.trains() ? setup.optimizer_table.state_count(setup.optimizer.get()) : 0;
  const int64_t parameters = setup.model->info().parameters;
  const uint64_t least = multiply_bytes(multiply_bytes(halves ? 2 : 4, 1 + states), parameters);
  return least <= available
             ? ""
             : std::format(
                   "the {} parameters {} take {:.2f} GiB or more, so choose a smaller model",
                   count_text(parameters), states > 0 ? "and the optimizer's state" : "alone",
                   gibibytes(least));
}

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

// What reading or writing these one at a time takes on the host.
MemoryNeed memory_for_largest(const std::vector<pb::TensorInfo>& tensors) {
  int64_t largest = 0;
  for (const pb::TensorInfo& tensor : tensors) {
    largest = std::max(largest, pb::element_count(tensor.shape));
  }
  return {0, multiply_bytes(sizeof(float), largest)};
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

CaseSetup::CaseSetup(const WorkerContext& worker)
    : WorkerContext(worker),
      device(open_device(worker)),
      context(context_for(device.context(), config, replicas.rank())),
      splits(components, config, context.device),
      data(open_data(trains() ? PB_SPLIT_TRAIN : PB_SPLIT_TEST)),
      model_choice(splits.model_for(*data)),
      model_options(with_texts(model_choice.options, host_keys_for_model(config))),
      optimizer_options(config.optimizer.options),
      tuned_choices(with_texts({}, job.choices.value_or(Properties{}))),
      loader(device, *data, context, config.pipeline, config.batch_size, LoaderUse::steps) {
  request.options = model_options.get();
  request.context = &context;
  request.data = data->raw_info();
  request.batch_size = config.batch_size;
  request.layout = config.layout;
  request.flags = (config.fusion ? PB_MODEL_FUSION : 0) |
                  (config.cuda_graph ? PB_MODEL_REPLAY : 0) |
                  (config.algorithms == Algorithms::fast ? PB_MODEL_FAST_ALGORITHMS : 0);
  if (trains()) {
    set_up_training();
  }
  const bool evaluates = config.measure.evaluate && replicas.rank() == 0 &&
                         (!has_random_data() || asks_for_evaluation());
  create_model(trains() && evaluates &&
               find_interface(*components.model.raw, PB_EVALUATOR_ID) != nullptr);
  if (generates() && model->info().new_tokens < 1) {
    throw pb::Unsupported(model->name() +
                          ": it generates no tokens; use 'phase: infer' or 'train'");
  }
  if (const Dataset* evaluated = evaluates ? data_to_evaluate() : nullptr) {
    evaluator =
        std::make_unique<Evaluator>(components, model_options.get(), *model, *evaluated, device,
                                    context, config, splits.has_test() ? "" : training_prefix);
  } else if ((request.flags & PB_MODEL_EVALUATES) != 0) {
    // Only now is it known that the memory which this model plans for evaluation would go unused.
    create_model(false);
  }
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

bool CaseSetup::asks_for_evaluation() const {
  return config.measure.epochs || config.measure.eval_every ||
         target_needs_evaluator(config.measure);
}

std::unique_ptr<Dataset> CaseSetup::open_data(int32_t split) {
  heartbeat.enter("opening the data", components.dataset.name);
  const Stopwatch stopwatch;
  auto opened = splits.open(split);
  data_seconds += stopwatch.seconds();
  return opened;
}

void CaseSetup::set_up_training() {
  const std::string& name = components.optimizer.name;
  heartbeat.enter("compiling", name);
  optimizer_table = components.optimizer.table<PbOptimizerInterface>(PB_OPTIMIZER_ID);
  require_slots(name, {{"create", optimizer_table.create},
                       {"destroy", optimizer_table.destroy},
                       {"state_count", optimizer_table.state_count},
                       {"update", optimizer_table.update}});
  if ((optimizer_table.device_types & PB_DEVICE_BIT(context.device.type)) == 0) {
    throw pb::Unsupported(name + ": it was not built for the devices of " + device.name() +
                          "; rebuild it for them, or choose another optimizer or device");
  }
  call_as(name, optimizer_table.create, optimizer_options.get(), &request.optimizer);
  optimizer = Handle(request.optimizer, optimizer_table.destroy);
  request.optimizer_table = &optimizer_table;
  request.optimizer_name = config.optimizer.type.c_str();
  request.optimizer_options = optimizer_options.get();
  request.clip_norm = config.update.clip_norm.value_or(0);
  if (config.replicas > 1) {
    averager = GradientAverager::create(device, replicas);
    const bool whole_model = !network_of(components.model);
    averager->offer_to(request, whole_model);
    if (whole_model && config.cuda_graph && device.asynchronous()) {
      notes.emplace_back(
          "a whole model does not replay its steps as a CUDA graph when it trains as replicas");
    }
  }
}

void CaseSetup::create_model(bool evaluates) {
  heartbeat.enter("compiling", components.step_culprit);
  const Stopwatch stopwatch;
  request.flags =
      (request.flags & ~uint64_t{PB_MODEL_EVALUATES}) | (evaluates ? PB_MODEL_EVALUATES : 0);
  model.reset();
  model = std::make_unique<Model>(components.model, device, request,
                                  job.choices ? tuned_choices.get() : nullptr);
  compilation_seconds += stopwatch.seconds();
}

const Dataset* CaseSetup::data_to_evaluate() {
  heartbeat.enter("compiling", components.model.name);
  if (const auto reason =
          generates() ? "generation is not evaluated"
                      : Evaluator::objection(components.model, request.options, *model, *data)) {
    if (target_needs_evaluator(config.measure)) {
      throw pb::Error("measure.until: the only metric here is 'loss', because " + *reason);
    }
    if (config.measure.eval_every && !config.measure.until) {
      notes.push_back("measure.eval_every has no effect: " + *reason);
    }
    return nullptr;
  }
  // A language model's logits can take more memory than all of its step.
  const auto labels_each_token = [](const pb::Field& field) {
    return field.name == "target" && field.classes > 0 && !field.shape.empty();
  };
  if (model->info().sample_tokens > 0 && !splits.has_test() && !asks_for_evaluation() &&
      std::ranges::any_of(data->info().fields, labels_each_token)) {
    notes.emplace_back(
        "not evaluated: there is no test split; measure.epochs or measure.eval_every asks for a "
        "pass over the training samples");
    return nullptr;
  }
  if (!trains() || !splits.has_test()) {
    return data.get();
  }
  try {
    test_data = open_data(PB_SPLIT_TEST);
  } catch (const pb::Error& error) {
    if (error.status() != PB_NOT_FOUND || asks_for_evaluation()) {
      throw;
    }
    notes.push_back(std::string("not evaluated, for want of the test split: ") + error.what());
    return nullptr;
  }
  splits.check_match(*data, *test_data);
  return test_data.get();
}

DataLoader CaseSetup::loader_in_file_order() const {
  return {
      device, *data, context, {.mode = LoadMode::direct}, config.batch_size, LoaderUse::evaluation};
}

MemoryNeed CaseSetup::memory() const {
  MemoryNeed need = loader.memory();
  need += {model->info().memory_bytes, 0};
  need += evaluator ? evaluator->memory() : MemoryNeed{};
  if (config.weights.load || config.weights.save) {
    need += memory_for_largest(model->info().weights);
  }
  if (config.outputs.save) {
    need += loader_in_file_order().memory();
    need += memory_for_largest(model->info().outputs);
  }
  // A device that works in the host's memory has one pool for both.
  return device.asynchronous() ? need : MemoryNeed{add_bytes(need.device_bytes, need.host_bytes)};
}

Plan CaseSetup::plan() const {
  Plan plan{model_choice, splits.dataset_for(*data), model->info().parameters,
            model->info().forward_macs};
  for (const pb::Field& field : data->info().fields) {
    plan.fields.push_back({field.name, field.shape});
  }
  plan.samples = data->info().length;
  plan.memory_bytes = memory().device_bytes;
  plan.available_bytes = device.available_bytes();
  plan.kernels = model->info().kernels;
  plan.sample_tokens = model->info().sample_tokens;
  plan.new_tokens = generates() ? model->info().new_tokens : 0;
  return plan;
}

void CaseSetup::check_ahead() const {
  const MemoryNeed need = memory();
  const std::string smaller_step = model->info().sample_tokens > 0
                                       ? "lower batch_size or the length of a sequence"
                                       : "lower batch_size";
  const std::string remedy =
      smaller_step + (loader.queue_length() > 0 ? ", or pipeline.depth and pipeline.workers" : "");
  const uint64_t host_bytes = free_memory_bytes() / replicas.local_count();
  const bool apart = device.asynchronous();
  const uint64_t device_bytes = std::min(device.available_bytes(), apart ? UINT64_MAX : host_bytes);
  const std::string too_large = blame_parameters(*this, device_bytes);
  require_room(need.device_bytes, device_bytes, apart ? "device memory" : "memory",
               !too_large.empty() ? too_large
               : apart            ? smaller_step
                                  : remedy);
  require_room(need.host_bytes, host_bytes, "host memory", remedy);
  if (evaluator && config.measure.until && target_needs_evaluator(config.measure)) {
    heartbeat.enter("checking the target", components.model.name);
    evaluator->check_target(*config.measure.until);
  }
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

Tuned CaseSetup::tune() const {
  const std::optional<PbNetworkInterface> network = network_of(components.model);
  if (!network || device.table().tune == nullptr) {
    return {};
  }
  heartbeat.enter("tuning", components.step_culprit);
  const Stopwatch stopwatch;
  ReportCollector choices;
  call_as(model->name(), device.table().tune, device.handle(), &*network, &request, choices.sink());
  return {choices.properties, stopwatch.seconds()};
}

void CaseSetup::prepare() {
  if (averager) {
    replicas.attach(context.device);
  }
  heartbeat.enter("allocating", components.step_culprit);
  const Stopwatch stopwatch;
  model->call(model->table().prepare);
  device.synchronize();
  compilation_seconds += stopwatch.seconds();
  if (const std::vector<pb::TensorInfo>& weights = model->info().weights; config.weights.load) {
    heartbeat.enter("loading weights", components.model.name);
    const safetensors::Checkpoint checkpoint(*config.weights.load, weights, model->name());
    for (size_t index = 0; index < weights.size(); ++index) {
      model->write(index, checkpoint.read(weights[index]));
    }
  }
  // A network's weights follow from the seed or the file alone.
  if (averager && !model->is_network() && model->table().read != nullptr) {
    replicas.share_weights(*model);
  }
  heartbeat.enter("allocating", components.dataset.name);
  const Stopwatch loading;
  loader.prepare(observer.get());
  resident_load_seconds = config.pipeline.mode == LoadMode::resident ? loading.seconds() : 0;
  if (evaluator) {
    evaluator->prepare();
  }
  data_seconds += loading.seconds();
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

void CaseSetup::conclude(Repeat& repeat) {
  heartbeat.enter("finishing", components.dataset.name);
  loader.stop();
  if (evaluator) {
    evaluator->loader.stop();
    repeat.properties["evaluation_split"] = splits.has_test() ? "test" : "train";
  }
  const auto add_report = [&](const Dataset& split, const std::string& prefix) {
    ReportCollector report(job.artifact_folder);
    split.report(report.sink());
    report.add_to(repeat, prefix);
  };
  add_report(*data, "");
  if (test_data) {
    add_report(*test_data, "test_");
    if (repeat.metrics.contains("test_skipped_samples")) {
      repeat.metrics["skipped_samples"] += repeat.metrics["test_skipped_samples"];
    }
  }
  repeat.properties.insert(replicas.libraries.begin(), replicas.libraries.end());
  repeat.notes.insert(repeat.notes.end(), notes.begin(), notes.end());
}

}  // namespace plugbench
