#include "core/tools/check/model/model_checks.hpp"

#include <plugbench/abi/evaluator.h>

#include <cmath>
#include <format>
#include <plugbench/random.hpp>

namespace plugbench::check {
namespace {

// The metrics of one pass over a split of `valid_rows`, as text. Nothing where the evaluator
// declines.
std::optional<std::string> evaluate(const Subject& subject, TestModel& model,
                                    const std::vector<PbTensor>& outputs, int64_t valid_rows) {
  const auto table = subject.components.model.table<PbEvaluatorInterface>(PB_EVALUATOR_ID);
  pb::DatasetInfo info = model.data->info();
  info.length = valid_rows;
  const pb::PackedDatasetInfo data(info);
  const PbEvaluatorRequest request{PB_EVALUATOR_REQUEST_SIZE, model.options->get(), data.get(),
                                   model.raw_info};
  void* evaluator = nullptr;
  if (catch_status(PB_UNSUPPORTED, [&] {
        call_slot("its evaluator's 'create'", table.create, &request, &evaluator);
      })) {
    return std::nullopt;
  }
  const GuardedBatch& rows = model.batch();
  const PbEvaluatorBatch batch{PB_EVALUATOR_BATCH_SIZE, valid_rows,
                               rows.groups.as<int64_t>().data(), rows.tensors.data(),
                               outputs.data()};
  ReportCollector reported(subject.scratch_folder);
  call_slot("its evaluator's 'add'", table.add, evaluator, &batch);
  call_slot("its evaluator's 'finish'", table.finish, evaluator, reported.sink());
  call_plugin("its evaluator's 'destroy'", [&] { table.destroy(evaluator); });
  std::string text;
  for (const auto& [name, value] : reported.metrics) {
    text += std::format("{}{} {}", text.empty() ? "" : ", ", name, value);
  }
  return text;
}

void clear_rows_from(const GuardedBuffer& buffer, int64_t first, int64_t rows) {
  const PbTensor tensor = buffer.tensor();
  if (tensor.rank > 0 && tensor.shape[0] == rows) {
    std::ranges::fill(buffer.bytes().subspan(buffer.bytes().size() / rows * first), 0);
  }
}

}  // namespace

void check_first_steps(TestModel& model) {
  constexpr const char* remedy =
      "look for initial weights that are too large, and for a division by zero or a logarithm of "
      "it";
  model.prepare();
  if (model.trains()) {
    if (const double loss = model.step(PB_PHASE_TRAIN); !std::isfinite(loss)) {
      fail_check(std::format("the loss of its first step is {}", loss), remedy);
    }
  }
  if (model.infers()) {
    model.step(model.output_phase());
    for (const GuardedBuffer& output : model.read_outputs()) {
      if (const std::optional<int64_t> stray = output.first_not_finite()) {
        fail_check(output.element_name(*stray) + " is not finite", remedy);
      }
    }
  }
}

Finding check_model_slots(const Subject& subject) {
  const Component& model = subject.components.model;
  const auto evaluator = find_table<PbEvaluatorInterface>(*model.raw, PB_EVALUATOR_ID);
  if (evaluator) {
    check_filled("its evaluator's table", "PB_EVALUATOR_INTERFACE_SIZE",
                 {{"create", evaluator->create},
                  {"destroy", evaluator->destroy},
                  {"add", evaluator->add},
                  {"finish", evaluator->finish}});
  }
  if (const auto network = find_table<PbNetworkInterface>(*model.raw, PB_NETWORK_ID)) {
    check_filled("its table", "PB_NETWORK_INTERFACE_SIZE", {{"describe", network->describe}});
    return passed();
  }
  const auto table = model.table<PbModelInterface>(PB_MODEL_ID);
  check_filled("its table", "PB_MODEL_INTERFACE_SIZE",
               {{"create", table.create},
                {"destroy", table.destroy},
                {"info", table.info},
                {"prepare", table.prepare},
                {"step", table.step}});
  if (evaluator && table.read == nullptr) {
    return failed("it has an evaluator, and no 'read' to give it the outputs",
                  "add 'read', or offer no evaluator");
  }
  return passed();
}

Finding check_model_errors(const Subject& subject) {
  const ModelFixture fixture(subject);
  const auto create = [&](const pb::Options& options) {
    Case config = fixture.config;
    config.model.options = options;
    const TestModel model(fixture, config);
  };
  return check_boundary_options(subject, subject.components.model, fixture.config.model.options,
                                create);
}

// The outputs are made up, so the model need not run.
Finding check_evaluator(const Subject& subject) {
  // Generation is never evaluated.
  if (subject.config.phase == PB_PHASE_GENERATE ||
      find_interface(*subject.components.model.raw, PB_EVALUATOR_ID) == nullptr) {
    return not_applicable();
  }
  const ModelFixture fixture(subject);
  TestModel model(fixture);
  const int64_t rows = fixture.config.batch_size;
  const int64_t valid_rows = std::min((rows + 1) / 2, model.data->info().length);
  std::vector<GuardedBuffer> owned;
  std::vector<PbTensor> outputs;
  for (size_t i = 0; i < model.info.outputs.size(); ++i) {
    outputs.push_back(owned.emplace_back(model.buffer_for(PB_READ_OUTPUT, i)).tensor());
    owned.back().set_floats([i](int64_t k) { return pb::Random(i).uniform(k); });
  }
  const std::vector<Operand> operands =
      operands_of(model.batch().fields, Access::read,
                  operands_of(owned, Access::read, {{&model.batch().groups, Access::read}}));

  std::vector<std::optional<std::string>> metrics;
  const auto pass = [&] { metrics.push_back(evaluate(subject, model, outputs, valid_rows)); };
  check_access("its evaluator", operands, pass);
  if (!metrics.front()) {
    return not_applicable();
  }
  const auto change = [&] {
    return "'" + *metrics.front() + "' became '" + metrics.back().value_or("") + "'";
  };
  if (metrics.back() != metrics.front()) {
    return failed("its evaluator gave other metrics for the same pass: " + change(),
                  "keep all state in the object that 'create' makes");
  }
  for (const Operand& operand : std::span(operands).subspan(1)) {
    clear_rows_from(*operand.buffer, valid_rows, rows);
  }
  pass();
  if (metrics.back() != metrics.front()) {
    return failed("its evaluator counts the rows that only fill the last batch: " + change(),
                  "read only the first 'valid_rows' rows");
  }
  return passed();
}

}  // namespace plugbench::check
