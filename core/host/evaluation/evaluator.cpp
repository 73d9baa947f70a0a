#include "core/host/evaluation/evaluator.hpp"

#include <format>
#include <numeric>

#include "core/base/text/characters.hpp"

namespace plugbench {
namespace {

Handle create(const std::string& name, const PbEvaluatorInterface& table,
              const PbEvaluatorRequest& request) {
  require_slots(name, {{"create", table.create},
                       {"destroy", table.destroy},
                       {"add", table.add},
                       {"finish", table.finish}});
  void* created = nullptr;
  call_as(name, table.create, &request, &created);
  return {created, table.destroy};
}

PbContext for_inference(PbContext context) {
  context.phase = PB_PHASE_INFER;
  return context;
}

// Makes up the samples from `first` on, and a perfect model's outputs for them: each sample has the
// next label in turn, and the highest score at that label. All other reals are 0.5.
void make_up(const pb::DatasetInfo& data, int64_t first, const Batch& batch, const Batch& outputs) {
  const auto fill_reals = [](const pb::Tensor& tensor) {
    if (tensor.type() == pb::float32) {
      std::fill_n(tensor.data<float>(), tensor.count(), 0.5F);
    }
  };
  std::span<const int64_t> labels;
  for (size_t index = 0; index < data.fields.size(); ++index) {
    const pb::Field& field = data.fields[index];
    const pb::Tensor tensor(batch.fields[index]);
    fill_reals(tensor);
    if (field.classes > 0) {
      const std::span values(tensor.data<int64_t>(), static_cast<size_t>(tensor.count()));
      std::ranges::generate(values, [&, next = first]() mutable { return next++ % field.classes; });
      labels = field.name == "target" && field.shape.empty() ? values : labels;
    }
  }
  for (const PbTensor& output : outputs.fields) {
    fill_reals(pb::Tensor(output));
    const bool scores = output.rank == 2 && output.shape[0] == std::ssize(labels);
    for (int64_t row = 0; scores && row < output.shape[0]; ++row) {
      if (labels[row] < output.shape[1]) {
        static_cast<float*>(output.data)[row * output.shape[1] + labels[row]] = 1;
      }
    }
  }
}

}  // namespace

Evaluator::Evaluator(const Components& components, const PbValues* options, const Model& model,
                     const Dataset& data, const Device& device, PbContext context,
                     const Case& config, std::string prefix)
    : loader(device, data, for_inference(context), config.pipeline, config.batch_size,
             LoaderUse::evaluation),
      components_(components),
      name_("the evaluator of " + model.name()),
      prefix_(std::move(prefix)),
      table_(components.model.table<PbEvaluatorInterface>(PB_EVALUATOR_ID)),
      request_{PB_EVALUATOR_REQUEST_SIZE, options, data.raw_info(), model.raw_info()},
      model_(model),
      checks_input_(model.is_network()),
      output_layout_(model.info().outputs) {
  if (!model.info().outputs.empty()) {
    model.require_read();
  }
}

std::optional<std::string> Evaluator::objection(const Component& component, const PbValues* options,
                                                const Model& model, const Dataset& data) {
  const auto table = find_table<PbEvaluatorInterface>(*component.raw, PB_EVALUATOR_ID);
  if (!table) {
    return component.name + " has no evaluator";
  }
  try {
    create("the evaluator of " + component.name, *table,
           {PB_EVALUATOR_REQUEST_SIZE, options, data.raw_info(), model.raw_info()});
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    return error.what();
  }
  return std::nullopt;
}

Metrics Evaluator::metrics_of_perfect_model() const {
  // A metric of one class may be reported only once that class has been seen.
  constexpr int64_t most_classes = 1024;
  const int64_t rows = loader.order.batch_size;
  pb::DatasetInfo info = loader.dataset.info();
  const int64_t classes = std::ranges::max(info.fields, {}, &pb::Field::classes).classes;
  info.length = std::min(info.length, std::max(rows, std::min(classes, most_classes)));
  const pb::PackedDatasetInfo packed(info);
  PbEvaluatorRequest request = request_;
  request.data = packed.get();
  const Handle evaluator = create(name_, table_, request);
  const BatchLayout layout(info, rows);
  Batch batch(layout);
  batch.groups.resize(static_cast<size_t>(rows));
  const Batch outputs(output_layout_);
  for (int64_t first = 0; first < info.length; first += rows) {
    make_up(info, first, batch, outputs);
    std::iota(batch.groups.begin(), batch.groups.end(), first);
    const PbEvaluatorBatch added{PB_EVALUATOR_BATCH_SIZE, std::min(rows, info.length - first),
                                 batch.groups.data(), batch.fields.data(), outputs.fields.data()};
    call_as(name_, table_.add, evaluator.get(), &added);
  }
  ReportCollector report;
  return finish(evaluator, report);
}

void Evaluator::check_target(const Target& target) const {
  Metrics best;
  try {
    best = metrics_of_perfect_model();
  } catch (const pb::Error&) {
    return;  // an evaluator may refuse made-up samples
  }
  best["mean_loss"] = 0;
  const auto& [name, value] = target_metric(target.metric, best);
  const bool is_accuracy = name.find("accuracy") != std::string::npos && value > 0 && value <= 100;
  const double top = value > 1 ? 100 : 1;  // a plugin's evaluator may count in percent
  if (const double wanted = target.value(); is_accuracy && (wanted < 0 || wanted > top)) {
    const bool in_percent = wanted > 0 && wanted / 100 <= top;
    throw pb::Error(std::format(
        "measure.until: {} runs from 0 to {}, so a target of {} means nothing{}", name, top, wanted,
        in_percent ? std::format("; for {}%, write {:.6g}", wanted, wanted / 100) : ""));
  }
}

MemoryNeed Evaluator::memory() const {
  MemoryNeed need = loader.memory();
  for (const pb::TensorInfo& output : model_.info().outputs) {
    need += {0, multiply_bytes(sizeof(float), pb::element_count(output.shape))};
  }
  return need;
}

void Evaluator::prepare() {
  loader.prepare();
  outputs_ = std::make_unique<Batch>(output_layout_);
}

Metrics Evaluator::run(int64_t step_index, ReportCollector& report, Heartbeat& heartbeat) {
  heartbeat.blame(components_.model.name);
  const Handle evaluator = create(name_, table_, request_);
  const SampleOrder& order = loader.order;
  const Dataset& data = loader.dataset;
  const std::vector<pb::Field>& declared = data.info().fields;
  const size_t input = std::ranges::find(declared, "input", &pb::Field::name) - declared.begin();
  loader.begin_pass();
  for (int64_t number = 0; number < order.batches_per_epoch(); ++number) {
    heartbeat.blame(components_.dataset.name);
    const PbTensor* fields = loader.next();
    const Batch& batch = loader.on_host();
    // A ReLU can turn NaN into 0, and the sample would then count as any other. A whole model may
    // give NaN a meaning of its own, as a loss may in a target.
    if (const auto bad = checks_input_ && input < declared.size()
                             ? find_bad_sample(data, batch, input)
                             : std::nullopt) {
      throw pb::Error(data.name() + ": in evaluation, " + *bad + "; mend the data", PB_DIVERGED);
    }
    heartbeat.blame(components_.model.name);
    model_.step({PB_STEP_SIZE, PB_PHASE_INFER, step_index, fields, 1});
    for (size_t index = 0; index < outputs_->fields.size(); ++index) {
      model_.read(PB_READ_OUTPUT, index, static_cast<float*>(outputs_->fields[index].data));
    }
    const PbEvaluatorBatch added{PB_EVALUATOR_BATCH_SIZE,
                                 std::min(order.batch_size, order.length - order.start(number)),
                                 batch.groups.data(), batch.fields.data(), outputs_->fields.data()};
    call_as(name_, table_.add, evaluator.get(), &added);
    heartbeat.advance();
  }
  checks_input_ = false;
  return finish(evaluator, report);
}

Metrics Evaluator::finish(const Handle& evaluator, ReportCollector& report) const {
  call_as(name_, table_.finish, evaluator.get(), report.sink());
  Metrics metrics;
  for (const auto& [name, value] : std::exchange(report.metrics, {})) {
    metrics[prefix_ + name] = value;
  }
  for (const auto& [name, direction] : std::exchange(report.directions, {})) {
    report.directions[prefix_ + name] = direction;
  }
  return metrics;
}

const Metrics::value_type& target_metric(const std::string& name, const Metrics& metrics) {
  // With no test split, "accuracy" can only mean that of the training split. The training loss
  // stands in where the evaluator reports none.
  for (const std::string& meant :
       {name, training_prefix + name, name == "loss" ? "mean_loss" : name}) {
    if (const auto found = metrics.find(meant); found != metrics.end()) {
      return *found;
    }
  }
  std::string known = "loss";
  for (const auto& [other, value] : metrics) {
    known += other == "loss" || other == "mean_loss" ? "" : ", " + other;
  }
  throw pb::Error("measure.until: no metric is named '" + name + "'" + characters::remark_on(name) +
                  "; choose from " + known);
}

}  // namespace plugbench
