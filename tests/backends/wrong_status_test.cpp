// The planted faults, through the real program.
#include <doctest/doctest.h>

#include "tests/support/program.hpp"

namespace testing {
namespace {

TEST_CASE("a fault planted in a kernel makes the case wrong, with no rate") {
  Program program;
  const Finished run =
      program.run(R"(
model: {type: mobilenet_v2, classes: 5}
dataset: {type: synthetic, shape: [3, 34, 34]}
batch_size: 2
measure: {repeats: 1, warmup_steps: 0, steps: 1}
sweep: {device: [edge_tile, dropped_bias_gradient, skipped_update, cpu]}
)",
                  {"--plugin-dir", PLUGBENCH_BINARY_DIR "/tests/backends/planted", "--plugin-dir",
                   PLUGBENCH_BINARY_DIR "/tests/examples/networks"});
  CHECK(run.exit_code == 3);
  REQUIRE_MESSAGE(run.statuses() == "wrong wrong wrong ok", run.out);
  for (size_t i = 0; i < 3; ++i) {
    CHECK(contains(run.error(i), "with a fault"));
    CHECK(run.at(i).at("verified") == false);
    CHECK(run.at(i).at("samples_per_second").is_null());
  }
  CHECK(contains(run.error(0), "layer 'features.0.0', forward"));
  CHECK(run.at(3).at("verified") == true);
}

}  // namespace
}  // namespace testing
