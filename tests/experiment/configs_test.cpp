#include <doctest/doctest.h>

#include "tests/experiment/fixture.hpp"

using namespace plugbench;
using namespace testing;

namespace {

std::vector<Case> cases_of(const std::string& name) {
  return read_experiment(PLUGBENCH_SOURCE_DIR "/configs/" + name, {}, components()).cases;
}

}  // namespace

TEST_CASE("the quick start needs no files and gives intervals") {
  for (const Case& one : cases_of("quickstart.yaml")) {
    CHECK(one.dataset.type == "synthetic");
    CHECK(one.measure.repeats > 1);
  }
}

TEST_CASE("the dlbench configs have dlbench's settings") {
  const Case run = cases_of("fcn5-mnist.yaml").at(0);
  CHECK(run.dataset.type == "mnist");
  CHECK(run.batch_size == 1024);
  CHECK(run.measure.epochs == 40);
  CHECK(run.optimizer.options.real("learning_rate") == 0.05);
  CHECK(run.optimizer.options.real("momentum") == 0.9);
  const std::vector<Case> sweep = cases_of("fcn-batch-sweep.yaml");
  REQUIRE(sweep.size() == 10);
  CHECK(sweep.front().id == "fcn5 batch_size=342");
  CHECK(sweep.back().id == "fcn8 batch_size=4096");
}

TEST_CASE("the VGG16 table crosses layout with batch norm and fusion") {
  const std::vector<Case> table = cases_of("vgg16.yaml");
  REQUIRE(table.size() == 8);
  CHECK(table[6].id == "vgg16 layout=nhwc model.batch_norm=true fusion=false");
  CHECK(table[6].batch_size == 16);
  CHECK(table[6].measure.steps == 100);
}
