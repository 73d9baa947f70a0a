#include "core/host/case_setup/case_setup.hpp"

#include <format>

#include "core/base/system/machine/free_memory.hpp"
#include "core/base/system/time/stopwatch.hpp"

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
  if (config.measure.soak) {
    keys["measure.soak"] = "true";
  }
  if (config.weights.load) {
    keys["weights.load"] = config.weights.load->string();
  }
  return keys;
}

bool target_needs_evaluator(const Measure& measure) {
  return measure.until && measure.until->metric != "loss";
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
  check_files_fit_model();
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
  if (config.measure.soak && !network_of(components.model) && !device.asynchronous()) {
    gradient_checksum = std::make_unique<GradientChecksum>(request);
  }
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
  plan.outputs = model->info().outputs;
  plan.has_own_memory = device.asynchronous();
  plan.host_bytes = plan.has_own_memory ? memory().host_bytes : plan.memory_bytes;
  plan.available_host_bytes = free_memory_bytes() / replicas.local_count();
  return plan;
}

void CaseSetup::check_ahead() const {
  check_memory();
  if (evaluator && config.measure.until && target_needs_evaluator(config.measure)) {
    heartbeat.enter("checking the target", components.model.name);
    evaluator->check_target(*config.measure.until);
  }
  check_files_ahead();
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
  load_weights();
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
