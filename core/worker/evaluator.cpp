#include "core/worker/evaluator.hpp"

#include <algorithm>

namespace plugbench {
namespace {

PbEvaluatorRequest request_for(const PbValues* options, const Model& model, const Dataset& data) {
  return {PB_EVALUATOR_REQUEST_SIZE, options, data.raw_info(), model.raw_info()};
}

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

}  // namespace

Evaluator::Evaluator(const Components& components, const PbValues* options, Model& model,
                     const Dataset& dataset, const Device& device, const PbContext& context,
                     const Case& config)
    : components_(components),
      table_(components.model.table<PbEvaluatorInterface>(PB_EVALUATOR_ID)),
      request_(request_for(options, model, dataset)),
      model_(model),
      feed_(device, dataset, for_inference(context), config.pipeline, config.batch_size,
            FeedUse::evaluation) {
  if (!model.info().outputs.empty()) {
    model.require_read();
  }
}

std::optional<std::string> Evaluator::objection(const Component& component, const PbValues* options,
                                                const Model& model, const Dataset& dataset) {
  const auto table = find_table<PbEvaluatorInterface>(*component.raw, PB_EVALUATOR_ID);
  if (!table) {
    return component.name + " has no evaluator";
  }
  const PbEvaluatorRequest request = request_for(options, model, dataset);
  try {
    create("the evaluator of " + component.name, *table, request);
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    return error.what();
  }
  return std::nullopt;
}

MemoryNeed Evaluator::memory() const {
  MemoryNeed need = feed_.memory();
  for (const pb::TensorInfo& output : model_.info().outputs) {
    need += {0, multiply_bytes(sizeof(float), pb::element_count(output.shape))};
  }
  return need;
}

void Evaluator::prepare() {
  feed_.prepare();
  for (const pb::TensorInfo& output : model_.info().outputs) {
    float* values = values_.emplace_back(pb::element_count(output.shape)).data();
    outputs_.push_back({values,
                        {PB_DEVICE_CPU, 0},
                        static_cast<int32_t>(output.shape.size()),
                        pb::float32,
                        output.shape.data(),
                        nullptr,
                        0});
  }
}

void Evaluator::run(int64_t step_index, const PbReport* report, Heartbeat& heartbeat) {
  const std::string name = "the evaluator of " + components_.model.name;
  heartbeat.blame(components_.model.name);
  const Handle evaluator = create(name, table_, request_);
  const SampleOrder& order = feed_.order();
  feed_.begin_pass();
  for (int64_t number = 0; number < order.batches_per_epoch(); ++number) {
    heartbeat.blame(components_.dataset.name);
    const PbTensor* fields = feed_.next();
    heartbeat.blame(components_.model.name);
    model_.step({PB_PHASE_INFER, step_index, fields}, nullptr);
    for (size_t output = 0; output < values_.size(); ++output) {
      model_.read(PB_READ_OUTPUT, output, values_[output]);
    }
    const PbEvaluatorBatch batch{
        PB_EVALUATOR_BATCH_SIZE, std::min(order.batch_size, order.length - order.start(number)),
        feed_.on_host().groups.data(), feed_.on_host().fields.data(), outputs_.data()};
    call_as(name, table_.add, evaluator.get(), &batch);
    heartbeat.advance();
  }
  call_as(name, table_.finish, evaluator.get(), report);
}

}  // namespace plugbench
