// The tensor-core kernel's own source, on the emulated GPU.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/fused_mlp/network.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"
#include "tests/gpu/fused_mlp/cases.hpp"

using namespace testing;
using pb::Options;

namespace {

struct Emulated {
  explicit Emulated(int32_t precision, const emulator::Settings& settings = {})
      : gpu(emulated_gpu(settings)),
        cases{gpu, precision, PLUGBENCH_BINARY_DIR "/tests/gpu/fused_mlp/plugins/fused_mlp.so"} {}

  [[nodiscard]] Network network(const Options& options, int64_t batch) const {
    return fused_mlp(options, batch, 3, cases.plugin);
  }

  // Why the expansion runs, or "" if it does not.
  [[nodiscard]] std::string fallback_note(const Options& options) {
    std::string notes;
    for (const std::string& note :
         Session(gpu, network(options, 8), cases.setup()).report().notes) {
      notes += note;
    }
    return cases.kernels(network(options, 8)).find("fused") == std::string::npos ? notes : "";
  }

  Backend gpu;
  FusedMlpOnGpu cases;
};

void check_everywhere(std::string (FusedMlpOnGpu::*compare)() const) {
  for (const int32_t precision : {PB_PRECISION_FP16, PB_PRECISION_BF16}) {
    for (const bool reversed : {false, true}) {
      INFO("precision ", precision, ", reversed ", reversed);
      // With one multiprocessor a block takes many tiles, and with five they share their sums.
      const Emulated on(precision, {.multiprocessors = reversed ? 5 : 1, .reversed = reversed});
      CHECK((on.cases.*compare)() == "");
    }
  }
}

}  // namespace

TEST_CASE("fused and unfused agree at batches of 1 and 1000 and 4096") {
  check_everywhere(&FusedMlpOnGpu::compare_batches);
}

TEST_CASE("fused and unfused agree at every width and at odd depths and outputs") {
  check_everywhere(&FusedMlpOnGpu::compare_shapes);
}

TEST_CASE("fused and unfused agree for every encoding") {
  check_everywhere(&FusedMlpOnGpu::compare_encodings);
}

TEST_CASE("fused and unfused agree for every activation") {
  check_everywhere(&FusedMlpOnGpu::compare_activations);
}

TEST_CASE(
    "the default network stays on the chip of an H100 and is parked in part on an older GPU") {
  const Options usual = Options().set("width", 128).set("hidden_layers", 5);
  for (const bool reversed : {false, true}) {
    CHECK(Emulated(PB_PRECISION_FP16, {.reversed = reversed}).cases.compare(usual, 150) == "");
    CHECK(
        Emulated(PB_PRECISION_FP16, {.capability = 75, .multiprocessors = 2, .reversed = reversed})
            .cases.compare(usual, 150, 3, "fused wmma, 3 layers off chip in training") == "");
  }
  CHECK(Emulated(PB_PRECISION_BF16, {.capability = 120})
            .cases.compare(usual, 71, 3, "fused wmma, 1 layer off chip in training") == "");
}

TEST_CASE("three updates agree with the unfused network") {
  Emulated on(PB_PRECISION_FP16);
  Setup setup = on.cases.setup();
  setup.optimizer = sgd(1e-3, 0.9, emulated_plugins());
  CHECK(compare_training(on.gpu, on.network(Options().set("loss", "l2"), 71), setup, true) == "");
}

TEST_CASE("what the tensor cores cannot serve runs unfused and says why") {
  const auto says = [](const std::string& note, const char* reason) {
    return note.find(reason) != std::string::npos;
  };
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_TF32}) {
    Emulated on(precision);
    CHECK(says(on.fallback_note({}), "needs fp16 or bf16"));
    const Options grid = Options().set("encoding", "hashgrid").set("log2_entries", 9);
    CHECK(compare_step(on.gpu, on.network(grid, 71), on.cases.setup()) == "");
  }
  CHECK(says(Emulated(PB_PRECISION_FP16).fallback_note(Options().set("bins", 1024)),
             "bytes of shared memory"));
}

TEST_CASE("a coordinate that is not finite voids the loss and overruns nothing") {
  Emulated on(PB_PRECISION_BF16);
  for (const Options& options :
       {Options(), Options().set("blob", "quartic"), Options().set("encoding", "hashgrid")}) {
    Session session(on.gpu, on.network(options, 2), on.cases.setup());
    session.set_field(0, {NAN, 1e30, -1e30, INFINITY});
    CHECK(std::isnan(session.train()));
  }
}

TEST_CASE("a loss's weight scales it and its gradients") {
  Emulated on(PB_PRECISION_FP16);
  const Network plain = on.network({}, 71);
  Network doubled = plain;
  doubled.describe = [&](pb::Graph& graph) {
    plain.describe(graph);
    graph.minimize(pb::Node{2});  // the layer, which follows its two inputs
  };
  CHECK(on.cases.kernels(doubled) == "fused wmma");
  Session once(on.gpu, plain, on.cases.setup());
  Session twice(on.gpu, doubled, on.cases.setup());
  CHECK(twice.train() == doctest::Approx(2 * once.train()));
  const Tensors found = twice.gradients();
  for (auto& [name, values] : once.gradients()) {
    std::ranges::transform(values, values.begin(), [](float value) { return 2 * value; });
    CHECK(relative_error(found.at(name), values) < 0x1p-11);
  }
}
