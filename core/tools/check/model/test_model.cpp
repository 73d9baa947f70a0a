#include "core/tools/check/model/test_model.hpp"

#include <plugbench/abi/evaluator.h>

#include <algorithm>
#include <format>
#include <plugbench/random.hpp>

#include "core/host/components/model.hpp"
#include "core/host/components/splits.hpp"

namespace plugbench::check {
namespace {

// For a failure of the model's dataset or optimizer, which is not the model's fault.
[[noreturn]] void skip_check(const std::string& kind, const pb::Error& error) {
  finish_check(not_run(std::string(error.what()) + "\ngive it another with --set " + kind +
                       "=NAME, or options with --set " + kind + ".OPTION=VALUE"));
}

// None if the model refuses this batch size.
std::optional<double> macs_per_sample(const ModelFixture& fixture, int64_t batch_size) {
  constexpr double macs_per_value = 1000;  // a guess, for a model that counts none
  Case config = fixture.config;
  config.batch_size = batch_size;
  try {
    const TestModel model(fixture, config);
    auto macs = static_cast<double>(model.info.forward_macs);
    for (const pb::Field& field : model.data->info().fields) {
      macs = std::max(macs, macs_per_value * static_cast<double>(pb::element_count(field.shape)));
    }
    return macs;
  } catch (const pb::Error&) {
    return std::nullopt;
  }
}

// The largest that is cheap, or else the next larger one that the model takes.
int64_t cheap_batch_size(const ModelFixture& fixture) {
  constexpr int64_t most_rows = 1024;
  constexpr int64_t least_rows = 2;  // for batch norm
  constexpr double most_macs = 5e8;
  const int64_t largest = std::min(fixture.config.batch_size, most_rows);
  const std::optional<double> macs = macs_per_sample(fixture, largest);
  if (!macs) {
    return fixture.config.batch_size;
  }
  int64_t rows = largest;
  while (rows / 2 >= least_rows && static_cast<double>(rows) * *macs > most_macs) {
    rows /= 2;
  }
  while (rows < largest && !macs_per_sample(fixture, rows)) {
    rows *= 2;
  }
  return std::min(rows, largest);
}

}  // namespace

ModelFixture::ModelFixture(const Subject& subject)
    : components(subject.components),
      device(components.backend.name, components.backend.table<PbBackendInterface>(PB_BACKEND_ID),
             0, pool_threads),
      config(subject.config) {
  config.batch_size = cheap_batch_size(*this);
}

TestModel::TestModel(const ModelFixture& fixture, Case config, Updates updates)
    : config_(std::move(config)),
      context_(fixture.device.context()),
      evaluates_(find_interface(*fixture.components.model.raw, PB_EVALUATOR_ID) != nullptr),
      optimizer_options_(config_.optimizer.options) {
  context_.phase = config_.phase;
  context_.precision = config_.precision;
  const pb::Options values =
      open_data(fixture).set("pipeline.mode", name_of(config_.pipeline.mode));
  options = std::make_unique<pb::PackedOptions>(values);
  PbModelRequest request{PB_MODEL_REQUEST_SIZE, options->get(), &context_, data->raw_info(),
                         config_.batch_size};
  request.flags = PB_MODEL_FAST_ALGORITHMS | (config_.fusion ? PB_MODEL_FUSION : 0) |
                  (trains() && evaluates_ ? PB_MODEL_EVALUATES : 0);
  if (const auto network = network_of(fixture.components.model)) {
    recorder = std::make_unique<GraphRecorder>(*network, values);
    request.options = recorder->options();
    table = copy_table(fixture.device.table().model_table);
    void* created = nullptr;
    call("'compile'", fixture.device.table().compile, fixture.device.handle(),
         GraphRecorder::table(), &request, static_cast<const PbValues*>(nullptr), &created);
    handle_ = Handle(created, table.destroy);
    raw_info = table.info(created);
  } else {
    if (trains()) {
      create_optimizer(fixture.components.optimizer);
      request.optimizer_table = updates == Updates::yes ? &optimizer_table_ : nullptr;
      request.optimizer = updates == Updates::yes ? optimizer_.get() : nullptr;
      request.optimizer_name = config_.optimizer.type.c_str();
      request.optimizer_options = optimizer_options_.get();
      request.clip_norm = config_.update.clip_norm.value_or(0);
    }
    create_whole_model(fixture, request);
  }
  info = pb::unpack(*raw_info);
}

// Returns the model's options, fitted to the data.
pb::Options TestModel::open_data(const ModelFixture& fixture) {
  report_activity("in its list of inputs");
  const Splits splits(fixture.components, config_, context_.device);
  report_activity("in " + fixture.components.dataset.name);
  try {
    data = splits.open(!trains() && splits.has_test() ? PB_SPLIT_TEST : PB_SPLIT_TRAIN);
    return splits.model_for(*data).options;
  } catch (const pb::Error& error) {
    // A boundary value of an option may ask of a dataset what it cannot give.
    if (config_.model.options.all() != fixture.config.model.options.all()) {
      throw;
    }
    skip_check(PB_KIND_DATASET, error);
  }
}

void TestModel::create_optimizer(const Component& optimizer) {
  report_activity("in " + optimizer.name);
  try {
    const auto& slots = optimizer_table_ = optimizer.table<PbOptimizerInterface>(PB_OPTIMIZER_ID);
    require_slots(optimizer.name, {{"create", slots.create},
                                   {"destroy", slots.destroy},
                                   {"state_count", slots.state_count},
                                   {"update", slots.update}});
    void* created = nullptr;
    call_as(optimizer.name, slots.create, optimizer_options_.get(), &created);
    optimizer_ = Handle(created, slots.destroy);
  } catch (const pb::Error& error) {
    skip_check(PB_KIND_OPTIMIZER, error);
  }
}

void TestModel::create_whole_model(const ModelFixture& fixture, const PbModelRequest& request) {
  const Component& model = fixture.components.model;
  table = model.table<PbModelInterface>(PB_MODEL_ID);
  PbModelRequest& lent = request_.as<PbModelRequest>().front() = request;
  void* created = nullptr;
  call("'create'", table.create, &lent, &created);
  handle_ = own_object(created, "'destroy'", table.destroy);
  lent = {};  // it was valid only during the call, so a model that kept the pointer must fail
  call_plugin("'info'", [&] { raw_info = table.info(created); });
  try {
    const Model validated({"the runner refuses it", model.file, model.raw}, fixture.device, request,
                          nullptr);
  } catch (const pb::Error& error) {
    fail_check(error.what(), "abi/model.h says what a model and its info must hold");
  }
}

const GuardedBatch& TestModel::batch() {
  if (!batch_) {
    std::vector<int64_t> samples(static_cast<size_t>(config_.batch_size));
    std::ranges::generate(
        samples, [&, next = int64_t{0}]() mutable { return next++ % data->info().length; });
    batch_.emplace(data->info(), samples);
    report_activity("in " + data->name());
    try {
      data->fill(pb::serial_context(), batch_->fill_request());
    } catch (const pb::Error& error) {
      skip_check(PB_KIND_DATASET, error);
    }
  }
  return *batch_;
}

PbStep TestModel::step_request(int32_t phase, int64_t index, double learning_rate_factor) {
  double* result = phase == PB_PHASE_TRAIN ? loss.as<double>().data() : nullptr;
  return {PB_STEP_SIZE, phase, index, batch().tensors.data(), learning_rate_factor, result};
}

double TestModel::step(int32_t phase, int64_t index, double learning_rate_factor) {
  PbStep request = step_request(phase, index, learning_rate_factor);
  int64_t first_tokens = 0;
  if (phase == PB_PHASE_GENERATE) {
    request.host = &first_tokens;
    request.first_token = [](void* count) { ++*static_cast<int64_t*>(count); };
  }
  call("'step'", table.step, handle_.get(), &request);
  if (phase == PB_PHASE_GENERATE && (first_tokens != 1 || info.new_tokens < 1)) {
    fail_check(std::format("a step of generation called 'first_token' {} times, with {} for "
                           "'new_tokens' in its info",
                           first_tokens, info.new_tokens),
               "give at least 1, and call it once, when the work for the first token is queued");
  }
  return loss.as<double>().front();
}

void TestModel::step_in_each_phase() {
  if (trains()) {
    step(PB_PHASE_TRAIN);
  }
  if (infers()) {
    step(output_phase());
  }
}

GuardedBuffer TestModel::buffer_for(int32_t what, size_t index) const {
  const bool is_output = what == PB_READ_OUTPUT;
  const pb::TensorInfo& tensor = (is_output ? info.outputs : info.weights).at(index);
  return {(is_output ? "the output '" : "the weight '") + tensor.name + "'", pb::float32,
          tensor.shape};
}

void TestModel::read(int32_t what, size_t index, const GuardedBuffer& values) const {
  call("'read'", table.read, handle_.get(), what, static_cast<int64_t>(index),
       values.as<float>().data());
}

GuardedBuffer TestModel::read(int32_t what, size_t index) const {
  GuardedBuffer values = buffer_for(what, index);
  read(what, index, values);
  return values;
}

std::vector<GuardedBuffer> TestModel::read_outputs() const {
  std::vector<GuardedBuffer> outputs;
  for (size_t i = 0; table.read != nullptr && i < info.outputs.size(); ++i) {
    outputs.push_back(read(PB_READ_OUTPUT, i));
  }
  return outputs;
}

void TestModel::write(size_t index, const GuardedBuffer& values) const {
  call("'write'", table.write, handle_.get(), static_cast<int64_t>(index),
       values.as<float>().data());
}

void TestModel::perturb_weights() const {
  constexpr int64_t largest = int64_t{1} << 22;
  for (size_t i = 0; i < info.weights.size(); ++i) {
    if (is_trained(info.weights[i]) && pb::element_count(info.weights[i].shape) <= largest) {
      const GuardedBuffer values = read(PB_READ_WEIGHT, i);
      values.set_floats([&, old = values.as<float>()](int64_t k) {
        const float draw = pb::Random(i).uniform(k);
        return old[k] == 0 ? 0.05F + draw / 5 : old[k] * (0.6F + draw * 0.8F);
      });
      write(i, values);
    }
  }
}

void TestModel::report() const {
  if (table.report != nullptr) {
    call("'report'", table.report, handle_.get(), ReportCollector().sink());
  }
}

Properties TestModel::verify() {
  ReportCollector reported;
  const PbStep request = step_request(config_.phase, 0, 1);
  call("'verify'", table.verify, handle_.get(), &request, reported.sink());
  return reported.properties;
}

}  // namespace plugbench::check
