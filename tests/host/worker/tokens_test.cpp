// Models that count or generate tokens, and the saving of outputs.
#include "core/base/formats/safetensors/safetensors.hpp"
#include "core/base/system/files/io.hpp"
#include "tests/host/worker/trial.hpp"

namespace plugbench {
namespace {

using doctest::Approx;
using doctest::Contains;
using testing::each_backend;
using testing::text;
using testing::Trial;

struct Generating : Trial {
  explicit Generating(int64_t new_tokens, const std::string& backend = "late") : Trial(backend) {
    job.model_file = FAKE_FOLDER "/fake_layers.so";
    job.optimizer_file.clear();
    config.model.type = "counting";
    config.phase = PB_PHASE_GENERATE;
    config.pipeline.mode = LoadMode::direct;
    model.set("new_tokens", new_tokens);
  }
};

template <class T>
std::vector<T> saved_output(const Trial& trial, const std::string& name, PbType type) {
  const safetensors::Reader file(trial.folder.path() / "case/out");
  const safetensors::Entry& entry = file.entry(name);
  CHECK(pb::to_string(entry.type) == pb::to_string(type));
  std::vector<T> values(static_cast<size_t>(pb::element_count(entry.shape)));
  file.read(entry, 0, std::span(values));
  return values;
}

Approx within(double value, double share) {
  return Approx(value).epsilon(share).scale(0);
}

TEST_CASE("a device's events divide a step at its first token, without the wait for input") {
  for (const LoadMode mode : {LoadMode::direct, LoadMode::prefetch, LoadMode::resident}) {
    Generating trial(4);
    trial.config.pipeline.mode = mode;
    const Repeat repeat = trial.repeat();
    CHECK(repeat.metrics.at("first_token_seconds") == within(0.008, 1e-6));
    CHECK(repeat.metrics.at("prefill_tokens_per_second") == Approx(4 * 10 / 0.008));
    CHECK(repeat.metrics.at("decode_tokens_per_second") == Approx(4 * 3 / 0.003006));
    CHECK(quantile(repeat.token_histograms.at(first_token_p99_key), 1) == within(0.008, 1e-3));
    CHECK(quantile(repeat.token_histograms.at(output_token_p99_key), 1) == within(0.001002, 1e-3));
    CHECK((repeat.metrics.at("input_wait_fraction") == 0) == (mode == LoadMode::resident));
    CHECK_FALSE(repeat.metrics.contains("tokens_per_second"));
    CHECK(trial.only<Plan>().new_tokens == 4);
  }
}

TEST_CASE("on the host's clock the two stages and the wait for input add up to the steps") {
  Generating trial(200, "in_place");
  const Repeat repeat = trial.repeat();
  const double decode = 4 * 199 / repeat.metrics.at("decode_tokens_per_second");
  const double wait = repeat.metrics.at("input_wait_fraction") * repeat.seconds;
  CHECK(5 * (repeat.metrics.at("first_token_seconds") + decode) + wait ==
        within(std::reduce(repeat.step_seconds.begin(), repeat.step_seconds.end()), 1e-6));
}

TEST_CASE("one new token has no rate of decoding, and inference counts the tokens it reads") {
  Generating trial(1);
  Repeat repeat = trial.repeat();
  CHECK(text(repeat.unmeasured.at("decode_tokens_per_second")) == Contains("nothing is decoded"));
  CHECK_FALSE(repeat.metrics.contains("decode_tokens_per_second"));
  CHECK_FALSE(repeat.token_histograms.contains(output_token_p99_key));
  trial.config.phase = PB_PHASE_INFER;
  repeat = trial.repeat();
  CHECK(repeat.metrics.at("tokens_per_second") == Approx(5 * 4 * 10 / repeat.seconds));
  CHECK_FALSE(repeat.metrics.contains("first_token_seconds"));
  CHECK(trial.only<Plan>().new_tokens == 0);
}

TEST_CASE("a model that does not mark its first token once fails") {
  Generating trial(3, each_backend());
  for (const int calls : {0, 2}) {
    trial.model.set("calls", calls);
    CHECK(text(trial.run()) == Contains("failed: model 'counting': a step of generation must"));
  }
}

TEST_CASE("a model that makes no tokens is refused generation in the plan") {
  Trial trial;
  trial.config.phase = PB_PHASE_GENERATE;
  trial.job.task = Task::plan;
  CHECK(text(trial.run()) == Contains("unsupported: model 'echo': it generates no tokens"));
}

TEST_CASE("a dataset that makes its batches on the device is told of inference too") {
  Generating trial(2);
  trial.config.dataset.type = "generated";
  CHECK(trial.run() == "ok");
}

TEST_CASE("a profile counts every run of a decoding kernel, and a trace holds only some") {
  Generating trial(1001);
  trial.measure.steps = 3;
  const std::vector<double> seconds = trial.repeat().layer_seconds;
  CHECK(seconds.at(0) == within(0.008, 1e-4));
  CHECK(seconds.at(1) == within(1, 1e-4));
  CHECK(seconds.at(2) == within(0.5005, 0.01));
  trial.job.task = Task::profile;
  trial.measure.seconds = 1e-3;
  CHECK(trial.repeat().metrics.at("unprofiled_prefill_seconds") == within(0.008, 1e-4));
  CHECK(trial.only<Repeat>().unprofiled_step_seconds.value_or(0) == within(1.5085, 1e-4));
  trial.job.task = Task::trace;
  REQUIRE(trial.run() == "ok");
  const std::string trace = read_file(trial.folder.path() / "case" / trace_file_name);
  int runs = 0;
  for (size_t at = 0; (at = trace.find("\"mlp\"", at)) != std::string::npos; ++at) {
    ++runs;
  }
  CHECK(runs == 3 * 16);
}

TEST_CASE("the outputs that are saved are the first samples', whatever the steps read") {
  Trial trial(each_backend());
  trial.config.phase = PB_PHASE_INFER;
  trial.config.pipeline.shuffle = true;
  trial.dataset.set("test_samples", 7);
  const auto peak = trial.repeat().peak_memory_bytes.device;
  trial.config.outputs.save = "out";
  const Repeat repeat = trial.repeat();
  CHECK(repeat.artifacts.at("outputs") == "out");
  CHECK(repeat.steps == 5);
  CHECK(repeat.peak_memory_bytes.device == peak);
  CHECK(saved_output<float>(trial, "echo", pb::float32) ==
        std::vector<float>{1000, 1001, 1002, 1003});
  trial.job.artifact_folder.reset();
  CHECK(trial.repeat().artifacts.empty());
}

TEST_CASE("generated tokens are saved as integers") {
  Generating trial(2, each_backend());
  trial.config.outputs.save = "out";
  REQUIRE(trial.run() == "ok");
  CHECK(saved_output<int64_t>(trial, "tokens", pb::int64) ==
        std::vector<int64_t>{0, 1, 1, 2, 2, 3, 3, 4});
  CHECK(saved_output<float>(trial, "half", pb::float32) == std::vector{0.5F});
}

TEST_CASE("outputs that could not be saved are refused in the plan") {
  Trial trial;
  trial.job.task = Task::plan;
  trial.config.outputs.save = "out";
  CHECK(text(trial.run()) == Contains("failed: outputs.save: a step of training keeps no outputs"));
  trial.config.phase = PB_PHASE_INFER;
  trial.config.weights.save = "out";
  CHECK(text(trial.run()) == Contains("weights.save names the same file"));
  trial.config.weights.save.reset();
  std::filesystem::create_directories(trial.folder.path() / "case/out");
  CHECK(text(trial.run()) == Contains("/case/out: Is a directory"));
  trial.job.model_file = FAKE_FOLDER "/fake_layers.so";
  trial.config.model.type = "layers";
  CHECK(text(trial.run()) == Contains("model 'layers' has no outputs"));
}

TEST_CASE("a model whose parameters alone do not fit is not told to lower its batch") {
  Generating trial(2);
  trial.model.set("parameters", 500'000'000);
  CHECK(text(trial.run()) == Contains("the 500,000,000 parameters alone take 1.86 GiB or more"));
  trial.config.precision = PB_PRECISION_BF16;
  CHECK(text(trial.run()) == Contains("lower batch_size"));
}

}  // namespace
}  // namespace plugbench
