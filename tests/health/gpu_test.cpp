// `plugbench health` and the soak on emulated GPUs, with doubles for NVML and NCCL. The emulator's
// rates mean nothing, so only the checks that are not timed have verdicts here.
#include <doctest/doctest.h>

#include "tests/health/health_run.hpp"

namespace testing {
namespace {

constexpr const char* emulated_folder = PLUGBENCH_BINARY_DIR "/tests/gpu/emulated/plugins";

void use_doubles(Program& program, const char* faults) {
  program.environment = {{"LD_LIBRARY_PATH", DOUBLE_FOLDERS},
                         {"PLUGBENCH_EMULATOR_DEVICES", "2"},
                         {"PLUGBENCH_EMULATOR_ENGINES", "1"},
                         {"PLUGBENCH_EMULATOR_MEMORY_BYTES", "300000000"},
                         {"TEST_NVML_FAULTS", faults}};
}

HealthRun on_two_gpus(Program& program, const char* faults) {
  use_doubles(program, faults);
  return {program,
          "out",
          {"--seconds", "3", "--device", "cuda", "--plugin-dir", emulated_folder, "--soak",
           program.home.write("soak.yaml",
                              "{model: {type: fcn, hidden: [8]}, batch_size: 2, dataset: {type: "
                              "synthetic, shape: [8]}}")}};
}

TEST_CASE("every check runs on two GPUs, and the one with faults is named for each") {
  Program program;
  const HealthRun run = on_two_gpus(program, "clock width ecc xid");
  INFO(run.out, run.err);
  for (const auto& [device, name, variant] : std::vector<std::array<std::string, 3>>{
           {"cuda:0", "matmul", "fp32"},
           {"cuda:0", "matmul", "tf32"},
           {"cuda:1", "matmul", "bf16"},
           {"cuda:1", "matmul", "fp16"},
           {"cuda:1", "memory", "bandwidth"},
           {"cuda:1", "memory", "patterns"},
           {"cuda:0", "transfer", "to the host"},
           {"cuda:1", "transfer", "from the host"},
           {"cuda:0 to cuda:1", "transfer", "between GPUs, direct"},
           {"cuda:1 to cuda:0", "transfer", "between GPUs"},
           {"node", "allreduce", "among 2 GPUs"},
           {"cuda:0", "soak", ""},
           {"cuda:1", "soak", ""}}) {
    const Json check = run.check(device, name, variant);
    REQUIRE_MESSAGE(check.is_object(), device, name, variant);
    CHECK(check.at("value") > 0);
    CHECK(check.at("verdict") != "faulty");
  }
  struct Planted {
    std::string name, variant, verdict;
    double sound, faulty;
  };
  for (const Planted& fault : {Planted{"clock", "", "suspect", 1755, 990},
                               {"pcie", "width", "suspect", 16, 8},
                               {"ecc", "corrected", "suspect", 0, 3},
                               {"xid", "", "faulty", 0, 1}}) {
    INFO(fault.name);
    CHECK(run.check("cuda:0", fault.name, fault.variant).at("verdict") == "healthy");
    CHECK(run.check("cuda:0", fault.name, fault.variant).at("value") == fault.sound);
    CHECK(run.check("cuda:1", fault.name, fault.variant).at("verdict") == fault.verdict);
    CHECK(run.check("cuda:1", fault.name, fault.variant).at("value") == fault.faulty);
  }
  CHECK(run.exit_code == 3);
  CHECK(run.summary() == "faulty: GPU cuda:1, xid 79: 1 error during the checks");

  // One multiprocessor of an H100, its memory, and 16 lanes of PCIe 5.
  const Json& attributes = run.results.at("nodes").at(0).at("devices").at(0).at("attributes");
  CHECK(attributes.at("bf16_flops_per_second") == 4096 * 1980e6);
  CHECK(attributes.at("memory_bytes_per_second").get<double>() ==
        doctest::Approx(3.35e12).epsilon(0.01));
  CHECK(attributes.at("link_bytes_per_second").get<double>() ==
        doctest::Approx(63e9).epsilon(0.01));
  const std::string report = plugbench::read_file(run.folder / "soak-cuda-1" / "report.html");
  for (const char* caption : {"clock between 990", "temperature between 61", "power between 41"}) {
    CHECK_MESSAGE(contains(report, caption), caption);
  }
}

TEST_CASE(
    "a GPU's soak repeats its bits in training, in generation and past a doubling of the loss "
    "scale") {
  Program program;
  use_doubles(program, "");
  const Finished run = program.run(R"(
device: cuda
batch_size: 1
measure: {soak: true, repeats: 1, warmup_steps: 0, steps: 3}
cases:
  - {model: {type: gpt2, layers: 1, width: 16, heads: 2, vocabulary: 37, sequence_length: 9}, precision: bf16}
  - {model: {type: gpt2, layers: 1, width: 16, heads: 2, vocabulary: 37, sequence_length: 9, new_tokens: 3}, phase: generate}
  - {model: {type: fcn, hidden: []}, dataset: {type: synthetic, shape: [4], classes: 2}, precision: fp16, measure: {steps: 2100}}
)",
                                   {"--plugin-dir", emulated_folder});
  REQUIRE_MESSAGE(run.statuses() == "ok ok ok", run.out, run.err);
  CHECK(run.at(0).at("verified") == true);
  CHECK(run.at(2).at("metrics").at("loss_scale") == 128);
}

}  // namespace
}  // namespace testing
