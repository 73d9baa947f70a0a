// The real CUDA plugin where it can reach no GPU.
#include <doctest/doctest.h>

#include "tests/support/program.hpp"

TEST_CASE("without a GPU the plugin is listed and cuda is unsupported and auto takes the CPU") {
  testing::Program program;
  program.environment["CUDA_VISIBLE_DEVICES"] = "";
  const testing::Finished listed = program.call({"list"});
  CHECK(listed.exit_code == 0);
  CHECK(listed.out.find("cuDNN and cuBLASLt") != std::string::npos);

  const testing::Finished run = program.run(
      "{model: {type: fcn, hidden: [4]}, batch_size: 2, measure: {repeats: 1, steps: 1,"
      " warmup_steps: 0}, sweep: {device: [cuda, auto]}}");
  CHECK(run.exit_code == 3);
  CHECK(run.statuses() == "unsupported ok");
  CHECK(run.error(0).find("NVIDIA driver") != std::string::npos);
  CHECK(run.at(1).at("config").at("device") == "cpu");
}
