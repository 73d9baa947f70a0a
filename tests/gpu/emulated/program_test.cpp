// The real program, with the emulated plugins in front of the bundled ones.
#include <doctest/doctest.h>

#include <random>

#include "core/base/formats/safetensors/safetensors.hpp"
#include "tests/base/formats/safetensors_bytes.hpp"
#include "tests/cli/experiments.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

namespace testing {
namespace {

constexpr const char* small_training = R"(
model: {type: fcn, hidden: [8], activation: tanh}
optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}
batch_size: 8
threads: 1
)";

constexpr const char* three_steps = R"(
dataset: {type: synthetic, shape: [6], classes: 3}
measure: {repeats: 1, warmup_steps: 0, steps: 3}
)";

Words emulated(const Words& assignments = {}) {
  return setting(assignments, {"--plugin-dir", emulated_plugins()});
}

// Noise, with one large value whose place gives the class.
void write_samples(Program& program, const std::string& name, int64_t count) {
  std::mt19937 random(count);
  std::vector<float> inputs;
  std::vector<int64_t> labels;
  for (int64_t sample = 0; sample < count; ++sample) {
    labels.push_back(static_cast<int64_t>(random() % 3));
    for (int64_t i = 0; i < 6; ++i) {
      inputs.push_back(static_cast<float>(random() % 100) / 200 + (i == labels.back() ? 2.F : 0.F));
    }
  }
  program.home.write(name, safetensors_bytes({{"input", "F32", {count, 6}, bytes_of(inputs)},
                                              {"target", "I64", {count}, bytes_of(labels)}}));
}

const Json& repeat_of(const Finished& run, size_t index) {
  return run.at(index).at("repeats").at(0);
}

std::vector<float> losses_of(const Finished& run, size_t index) {
  return repeat_of(run, index).at("losses");
}

std::vector<float> saved_weights(const Finished& run, size_t index) {
  const safetensors::Reader file(run.folder /
                                 run.at(index).at("artifacts").at("weights").get<std::string>());
  std::vector<float> all;
  for (const auto& [name, entry] : file.entries()) {
    const auto count = static_cast<size_t>(pb::element_count(entry.shape));
    all.resize(all.size() + count);
    file.read(entry, 0, std::span(all).last(count));
  }
  return all;
}

TEST_CASE("every way of loading gives the losses of the CPU under both schedules") {
  Program program;
  write_samples(program, "train.safetensors", 44);
  const std::string experiment = with(small_training, R"(
measure: {repeats: 1, warmup_steps: 1, steps: 14}
cases:
  - {label: file, dataset: {type: tensors, path: train.safetensors}}
  - {label: drawn, dataset: {type: synthetic, shape: [6], classes: 3}}
sweep: {pipeline.mode: [resident, direct, prefetch]}
)");
  const Finished cpu = program.run(experiment, setting({"device=cpu"}));
  REQUIRE(cpu.exit_code == 0);
  for (const char* schedule : {"0", "1"}) {
    program.environment["PLUGBENCH_EMULATOR_SCHEDULE"] = schedule;
    const Finished gpu = program.run(experiment, emulated({"device=cuda"}));
    REQUIRE_MESSAGE(gpu.exit_code == 0, gpu.out, gpu.err);
    for (size_t index = 0; index < 6; ++index) {
      INFO(gpu.at(index).at("id").dump(), " under schedule ", schedule);
      CHECK(losses_of(gpu, index).size() == 14);
      CHECK(relative_error(losses_of(gpu, index), losses_of(cpu, index)) < 2e-5);
    }
  }
}

TEST_CASE("epochs evaluate and save their weights as on the CPU") {
  Program program;
  write_samples(program, "train.safetensors", 44);
  write_samples(program, "test.safetensors", 21);
  const Finished run = program.run(with(small_training, R"(
dataset: {type: tensors, path: train.safetensors, test_path: test.safetensors}
measure: {repeats: 1, epochs: 3}
weights: {save: end.safetensors}
cases:
  - {device: cpu}
  - {device: cuda}
  - {device: cuda, cuda_graph: false, pipeline: {mode: direct}}
)"),
                                   emulated());
  REQUIRE_MESSAGE(run.exit_code == 0, run.out, run.err);
  for (const size_t index : {1, 2}) {
    CHECK(relative_error(losses_of(run, index), losses_of(run, 0)) < 2e-5);
    CHECK(relative_error(saved_weights(run, index), saved_weights(run, 0)) < 2e-5);
    REQUIRE(repeat_of(run, index).at("evaluations").size() == 3);
    for (size_t epoch = 0; epoch < 3; ++epoch) {
      CHECK(repeat_of(run, index).at("evaluations").at(epoch).at("accuracy") ==
            repeat_of(run, 0).at("evaluations").at(epoch).at("accuracy"));
    }
    CHECK(run.at(index).at("metrics").at("accuracy") == 1);
  }
}

TEST_CASE("tiny transformers train and infer verified, with the losses of the CPU") {
  Program program;
  const std::string experiment = R"(
batch_size: 2
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 2, evaluate: false}
model: {layers: 1, width: 16, heads: 2, mlp_width: 24}
cases:
  - model: {type: gpt2, vocabulary: 37, positions: 12, sequence_length: 9}
  - model: {type: llama, vocabulary: 37, positions: 12, sequence_length: 9, key_heads: 1}
  - model: {type: bert, vocabulary: 37, positions: 12, sequence_length: 9}
  - model: {type: vit, image_size: 6, patch_size: 2, classes: 5}
)";
  const Finished cpu = program.run(experiment, setting({"device=cpu"}));
  REQUIRE_MESSAGE(cpu.exit_code == 0, cpu.out, cpu.err);
  program.environment[FirstEngineOnly::variable] = "1";
  for (const std::string precision : {"fp32", "bf16"}) {
    for (const std::string phase : {"train", "infer"}) {
      const Finished gpu = program.run(
          experiment, emulated({"device=cuda", "precision=" + precision, "phase=" + phase}));
      REQUIRE_MESSAGE(gpu.exit_code == 0, gpu.out, gpu.err);
      for (size_t index = 0; index < 4; ++index) {
        INFO(phase, " in ", precision, " of case ", index);
        CHECK(gpu.at(index).at("verified") == true);
        const std::string layers = gpu.at(index).at("layers").dump();
        CHECK(contains(layers, "cudnn attention") == (precision == "bf16"));
        if (index == 0 && phase == "infer") {
          CHECK(contains(layers, " + bias + add"));
          CHECK(contains(layers, " + bias + gelu_tanh") == (precision == "bf16"));
        }
        CHECK((phase == "infer" || relative_error(losses_of(gpu, index), losses_of(cpu, index)) <
                                       (precision == "fp32" ? 2e-5 : 1e-2)));
      }
    }
  }
}

TEST_CASE("auto takes the GPU and the results and doctor describe it") {
  Program program;
  const Finished run = program.run(with(small_training, three_steps), emulated());
  REQUIRE_MESSAGE(run.exit_code == 0, run.out, run.err);
  CHECK(contains(run.out + run.err, "device 'auto' took cuda"));
  const Json& environment = run.results.at("environment");
  CHECK(environment.at("gpus").at(0).at("name") == "Emulated GPU 0");
  CHECK(environment.at("gpus").at(0).at("compute_capability") == "9.0");
  CHECK(run.at(0).at("peak_memory_bytes").at("device") > 0);
  int products = 0;
  for (const Json& layer : run.at(0).at("layers")) {
    CHECK(layer.at("implementation") != "");
    products += contains(layer.at("implementation"), "cublas") ? 1 : 0;
  }
  // Two layers forward, their weights' gradients, and the data gradient of the second.
  CHECK(products == 5);

  const Finished doctor = program.call({"doctor", "--plugin-dir", emulated_plugins()});
  CHECK(contains(doctor.out, "Emulated GPU 0"));
  CHECK(contains(doctor.out, "takes cuda"));
  for (const char* library : {"NVIDIA driver", "CUDA runtime", "cuDNN", "cuBLASLt"}) {
    const std::string version = environment.at("libraries").at(library);
    CHECK(contains(version, "."));
    CHECK(contains(doctor.out, library));
    CHECK(contains(doctor.out, version));
  }
}

TEST_CASE("what the GPU cannot do gets its status and its reason") {
  Program program;
  program.environment["PLUGBENCH_EMULATOR_CAPABILITY"] = "75";
  program.environment["PLUGBENCH_EMULATOR_DEVICES"] = "2";
  const Finished run = program.run(with(small_training, three_steps) + R"(
device: cuda
cases:
  - {batch_size: 20000000}
  - {precision: bf16}
  - {device: "cuda:5"}
  - {device: "cuda:1", precision: fp16}
)",
                                   emulated());
  CHECK(run.exit_code == 3);
  REQUIRE_MESSAGE(run.statuses() == "oom unsupported unsupported ok", run.out, run.err);
  // The input alone is 480 MB, and the emulated GPU has 1 GiB.
  const size_t figure = run.error(0).find("needs ");
  REQUIRE(figure != std::string::npos);
  CHECK(std::stoll(run.error(0).substr(figure + 6)) > 1 << 30);
  CHECK(contains(run.error(1), "bf16 needs compute capability 8.0"));
  CHECK(contains(run.error(2), "has 2 such devices"));
  CHECK(run.at(3).at("device").at("name") == "Emulated GPU 1");
}

TEST_CASE("with an old driver or no GPU the reason is given and auto takes the CPU") {
  for (const auto& [variable, value, reason] :
       {std::tuple{"PLUGBENCH_EMULATOR_DRIVER_VERSION", "11040", "serves CUDA 11.4"},
        std::tuple{"PLUGBENCH_EMULATOR_DEVICES", "0", "sees no GPU"}}) {
    Program program;
    program.environment[variable] = value;
    const Finished run = program.run(
        with(small_training, three_steps) + "sweep: {device: [cuda, auto]}\n", emulated());
    REQUIRE(run.statuses() == "unsupported ok");
    CHECK(contains(run.error(0), reason));
    CHECK(contains(run.out + run.err, "took cpu"));
  }
}

}  // namespace
}  // namespace testing
