// The checks of a model that has an engine of its own.
#include <cmath>
#include <format>
#include <plugbench/random.hpp>
#include <set>

#include "core/tools/check/model/model_checks.hpp"

namespace plugbench::check {
namespace {

// Empty for a model that cannot be read.
std::string digest_of_weights(const TestModel& model) {
  std::string digest;
  for (size_t i = 0; model.table.read != nullptr && i < model.info.weights.size(); ++i) {
    if (is_trained(model.info.weights[i])) {
      digest = digest_of(model.read(PB_READ_WEIGHT, i).bytes(), digest);
    }
  }
  return digest;
}

std::string digest_of_outputs(const TestModel& model) {
  std::string digest;
  for (const GuardedBuffer& output : model.read_outputs()) {
    digest = digest_of(output.bytes(), digest);
  }
  return digest;
}

Finding check_lifecycle(const Subject& subject) {
  const ModelFixture fixture(subject);
  for (const char* condition : {"", "with a second model, after the first was destroyed"}) {
    report_condition(condition);
    TestModel model(fixture);
    check_first_steps(model);
    model.report();
  }
  return passed();
}

Finding check_buffers(const Subject& subject) {
  const ModelFixture fixture(subject);
  TestModel model(fixture);
  model.prepare();
  std::vector<Operand> fields = operands_of(model.batch().fields, Access::read);
  const auto check_reads = [&](int32_t what, size_t count) {
    for (size_t i = 0; model.table.read != nullptr && i < count; ++i) {
      const GuardedBuffer values = model.buffer_for(what, i);
      check_access("'read'", {{&values, Access::overwrite}}, [&] { model.read(what, i, values); });
    }
  };
  check_reads(PB_READ_WEIGHT, model.info.weights.size());
  if (model.infers()) {
    check_access("'step'", fields, [&] { model.step(model.output_phase()); });
    check_reads(PB_READ_OUTPUT, model.info.outputs.size());
  }
  if (model.trains()) {
    fields.push_back({&model.loss, Access::overwrite});
    check_access("'step'", fields,
                 [&, index = 0]() mutable { model.step(PB_PHASE_TRAIN, index++); });
  }
  return passed();
}

Finding check_repeatability(const Subject& subject) {
  const ModelFixture fixture(subject);
  const auto history = [&] {
    TestModel model(fixture);
    model.prepare();
    std::vector<std::pair<std::string, std::string>> stages{
        {"initial weights", digest_of_weights(model)}};
    for (int64_t index = 0; model.trains() && index < 2; ++index) {
      stages.emplace_back("losses", std::format("{}", model.step(PB_PHASE_TRAIN, index)));
    }
    stages.emplace_back("trained weights", digest_of_weights(model));
    if (model.infers() && model.table.read != nullptr) {
      model.step(model.output_phase());
      stages.emplace_back("outputs", digest_of_outputs(model));
    }
    return stages;
  };
  const auto first = history();
  const auto second = history();
  if (const auto changed = std::ranges::mismatch(first, second).in1; changed != first.end()) {
    return failed("a second model with the same seed and batch has other " + changed->first,
                  "seed the engine from the context's 'seed' in each model, and add up in a fixed "
                  "order");
  }
  Finding finding;
  for (const auto& [stage, text] : first) {
    finding.digest = digest_of(Bytes(text.begin(), text.end()), finding.digest);
  }
  return finding;
}

Finding check_weights(const Subject& subject) {
  // An engine may keep its weights in 16 bits.
  constexpr double rounding_share = 0x1p-7;
  const ModelFixture fixture(subject);
  TestModel model(fixture);
  if (!model.reads_and_writes() || model.info.weights.empty()) {
    return not_applicable();
  }
  model.prepare();
  const auto values_for = [&](size_t index) {
    GuardedBuffer values = model.buffer_for(PB_READ_WEIGHT, index);
    values.set_floats([index](int64_t i) { return 0.01F + pb::Random(index).uniform(i); });
    return values;
  };
  for (size_t i = 0; i < model.info.weights.size(); ++i) {
    model.write(i, values_for(i));
  }
  for (size_t i = 0; i < model.info.weights.size(); ++i) {
    const GuardedBuffer back = model.read(PB_READ_WEIGHT, i);
    if (relative_distance(back.reals(), values_for(i).reals()) > rounding_share) {
      return failed("'read' does not give back what 'write' put in " + back.name(),
                    "both copy the whole tensor of that index, as row-major fp32");
    }
  }
  return passed();
}

// The learning rate starts low and doubles, so that some step is small enough to lower the loss and
// large enough to show.
void check_descent(const ModelFixture& fixture) {
  constexpr int steps = 24;
  constexpr double first_factor = 0x1p-8;
  TestModel model(fixture);
  model.prepare();
  const double first = model.step(PB_PHASE_TRAIN, 0, first_factor);
  double last = first;
  for (int index = 1; index < steps; ++index) {
    const double loss =
        model.step(PB_PHASE_TRAIN, index, std::min(1.0, std::ldexp(first_factor, index)));
    if (loss < last - 1e-6 * std::abs(last)) {
      return;
    }
    last = loss;
  }
  fail_check(
      std::format(
          "none of {} steps on one batch lowered the loss, which went from {:.4g} to {:.4g}", steps,
          first, last),
      "step against the gradient, and write the loss before each update to the step's 'loss'");
}

Finding check_training(const Subject& subject) {
  if (subject.config.phase != PB_PHASE_TRAIN) {
    return not_applicable();
  }
  const ModelFixture fixture(subject);
  check_descent(fixture);
  // The second loss shows the first update, even where the weights cannot be read.
  const auto outcome = [&](double factor, std::optional<double> clip_norm) {
    Case config = fixture.config;
    config.update.clip_norm = clip_norm;
    TestModel model(fixture, config);
    model.prepare();
    model.step(PB_PHASE_TRAIN, 0, factor);
    const std::string weights = digest_of_weights(model);
    return std::format("{} {}", weights, model.step(PB_PHASE_TRAIN, 1, factor));
  };
  const std::string plain = outcome(1, std::nullopt);
  const auto ignores = [&](double factor, std::optional<double> clip_norm) {
    std::string changed;
    return succeeds([&] { changed = outcome(factor, clip_norm); }) && changed == plain;
  };
  if (ignores(0.25, std::nullopt)) {
    return failed("it ignores the step's 'learning_rate_factor', so schedules would not work",
                  "multiply the rate by it, or refuse any factor but 1");
  }
  if (ignores(1, 1e-30)) {
    return failed("it ignores the request's 'clip_norm'",
                  "clip the gradients as abi/model.h says, or refuse a clip_norm above 0");
  }
  return passed();
}

Finding check_leaks(const Subject& subject) {
  const ModelFixture fixture(subject);
  TestModel model(fixture);
  model.prepare();
  check_no_leak("'step'", [&] { model.step_in_each_phase(); });
  return passed();
}

// All that can be observed of a new model's first steps in its own phase. Empty if nothing can.
std::string first_results(TestModel& model) {
  model.prepare();
  if (model.reads_and_writes()) {
    model.perturb_weights();
  }
  if (model.trains()) {
    const double first = model.step(PB_PHASE_TRAIN, 0);
    const double second = model.step(PB_PHASE_TRAIN, 1);
    return std::format("{} {} {}", first, second, digest_of_weights(model));
  }
  model.step(model.output_phase());
  return digest_of_outputs(model);
}

// Returns whether that changed anything.
bool copy_row(const GuardedBatch& rows, int64_t from, int64_t to) {
  bool changed = false;
  for (size_t field = 0; field < rows.fields.size(); ++field) {
    changed = changed || !std::ranges::equal(rows.row(field, from), rows.row(field, to));
    std::ranges::copy(rows.row(field, from), rows.row(field, to).begin());
  }
  return changed;
}

// Throughput counts every row, so a model that skips some would seem fast.
Finding check_batch(const Subject& subject) {
  const ModelFixture fixture(subject);
  const int64_t rows = fixture.config.batch_size;
  std::optional<TestModel> model(fixture);
  const std::string plain = first_results(*model);
  if (plain.empty()) {
    return not_run("it has no loss, and no output that can be read; give it 'read' and an output");
  }
  bool tried = false;
  for (const int64_t row : std::set<int64_t>{0, rows / 2, rows - 1}) {
    if (rows > 1 && copy_row(model.emplace(fixture).batch(), (row + 1) % rows, row)) {
      tried = true;
      if (first_results(*model) == plain) {
        return failed(
            std::format("no result changed with another sample in row {} of {}", row, rows),
            "compute on every row of the batch, since the rate counts them all");
      }
    }
  }
  return tried ? passed() : not_applicable();
}

Finding check_precision(const Subject& subject) {
  const ModelFixture fixture(subject);
  const auto results_in = [&](int32_t precision) -> std::string {
    Case config = fixture.config;
    config.precision = precision;
    try {
      TestModel model(fixture, config);
      return first_results(model);
    } catch (const pb::Error&) {
      return "";
    }
  };
  const std::string exact = results_in(PB_PRECISION_FP32);
  for (const auto& [precision, name] :
       {std::pair{PB_PRECISION_BF16, "bf16"}, {PB_PRECISION_FP16, "fp16"}}) {
    report_condition(std::string("in ") + name);
    if (!exact.empty() && results_in(precision) == exact) {
      return failed("it gives the very bits of fp32, so its results would name the wrong precision",
                    "compute in the context's 'precision', or refuse it with PB_UNSUPPORTED");
    }
  }
  return exact.empty() ? not_applicable() : passed();
}

Finding check_verify(const Subject& subject) {
  if (subject.components.model.table<PbModelInterface>(PB_MODEL_ID).verify == nullptr) {
    return not_applicable();
  }
  const ModelFixture fixture(subject);
  TestModel model(fixture);
  model.prepare();
  model.step(fixture.config.phase);
  model.report();
  if (const auto fault = catch_status(PB_WRONG, [&] { model.verify(); })) {
    return failed(*fault, "its own 'verify' says so; mend that kernel, or its tolerance");
  }
  return passed();
}

}  // namespace

std::vector<Check> whole_model_checks() {
  return {{"slots", check_model_slots},
          {"lifecycle", check_lifecycle, "slots"},
          {"errors", check_model_errors, "lifecycle"},
          {"buffers", check_buffers, "lifecycle"},
          {"repeatability", check_repeatability, "buffers"},
          {"leaks", check_leaks, "buffers"},
          {"weights", check_weights, "buffers"},
          {"training", check_training, "repeatability"},
          {"batch", check_batch, "repeatability"},
          {"precision", check_precision, "repeatability"},
          {"gradients", check_whole_model_gradients, "weights"},
          {"verify", check_verify, "lifecycle"},
          {"evaluator", check_evaluator, "lifecycle"}};
}

}  // namespace plugbench::check
