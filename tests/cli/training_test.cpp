// Training on IDX files, through every part of the program at once.
#include <doctest/doctest.h>

#include <random>

#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

constexpr const char* digits = R"(
model: {type: fcn, hidden: [16], activation: relu}
dataset: {type: mnist, root: digits}
optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}
device: cpu
batch_size: 32
threads: 1
measure: {repeats: 1, epochs: 3}
)";

std::string big_endian(std::initializer_list<uint32_t> numbers) {
  std::string bytes;
  for (const uint32_t number : numbers) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes += static_cast<char>(number >> shift);
    }
  }
  return bytes;
}

// Noise, with a bright row whose place gives the class. The first `wrong` labels are off by one.
void write_split(Program& program, const std::string& prefix, uint32_t count, uint32_t wrong) {
  constexpr uint32_t side = 28;
  std::mt19937 random(count);
  std::string images = big_endian({0x803, count, side, side});
  std::string labels = big_endian({0x801, count});
  for (uint32_t sample = 0; sample < count; ++sample) {
    const auto label = static_cast<uint32_t>(random() % 10);
    labels += static_cast<char>(sample < wrong ? (label + 1) % 10 : label);
    for (uint32_t pixel = 0; pixel < side * side; ++pixel) {
      images += static_cast<char>(random() % 32 + (pixel / side == 2 * label + 4 ? 200 : 0));
    }
  }
  program.home.write("digits/" + prefix + "-images-idx3-ubyte", images);
  program.home.write("digits/" + prefix + "-labels-idx1-ubyte", labels);
}

// A model that has learnt the rule gets exactly 45 of the 50 test samples right.
void write_digits(Program& program) {
  write_split(program, "train", 500, 0);
  write_split(program, "t10k", 50, 5);
}

TEST_CASE("training learns the classes and its saved weights infer the same") {
  Program program;
  write_digits(program);
  const Finished trained = program.run(digits, setting({"weights.save=end.safetensors"}));
  REQUIRE(trained.exit_code == 0);
  const Json& repeat = trained.at(0).at("repeats").at(0);
  CHECK(repeat.at("steps") == 3 * 16);
  CHECK(repeat.at("losses").back().get<double>() < repeat.at("losses").front().get<double>() / 10);
  REQUIRE(repeat.at("evaluations").size() == 3);
  CHECK(repeat.at("evaluations").at(1).at("step") == 32);
  CHECK(repeat.at("evaluations").at(2).at("accuracy") == 0.9);
  CHECK(trained.at(0).at("metrics").at("accuracy") == 0.9);
  CHECK(contains(trained.err, "epoch 3"));
  CHECK(contains(trained.out, "0.9000"));

  const std::string weights =
      trained.folder / trained.at(0).at("artifacts").at("weights").get<std::string>();
  CHECK(contains(trained.out, weights));
  const Words infer = setting({"phase=infer", "measure.epochs=1"});
  const Finished loaded = program.run(digits, setting({"weights.load=" + weights}, infer));
  REQUIRE(loaded.exit_code == 0);
  CHECK(loaded.at(0).at("metrics").at("accuracy") == 0.9);
  CHECK(loaded.at(0).at("repeats").at(0).at("losses").empty());
  CHECK(program.run(digits, infer).at(0).at("metrics").at("accuracy") < 0.5);

  const Finished misfit =
      program.run(digits, setting({"weights.load=" + weights, "model.hidden=[17]"}));
  CHECK(misfit.exit_code == 3);
  CHECK(misfit.statuses() == "failed");
  CHECK(contains(misfit.error(0), "fc1."));
}

TEST_CASE("direct and prefetched loading give the same losses") {
  Program program;
  write_digits(program);
  const Finished run = program.run(with(digits, R"(
cases:
  - {pipeline: {mode: direct}}
  - {pipeline: {mode: prefetch, workers: 1}}
  - {pipeline: {mode: prefetch, workers: 3}}
  - {pipeline: {mode: direct, shuffle: false}})"));
  REQUIRE(run.exit_code == 0);
  const auto losses = [&](size_t index) { return run.at(index).at("repeats").at(0).at("losses"); };
  CHECK(losses(0).size() == 48);
  CHECK(losses(1) == losses(0));
  CHECK(losses(2) == losses(0));
  CHECK(losses(3) != losses(0));
}

TEST_CASE("missing data fails and is never replaced") {
  Program program;
  const Finished run = program.run(digits);
  CHECK(run.exit_code == 3);
  CHECK(run.statuses() == "failed");
  CHECK(contains(run.out, "train-images-idx3-ubyte"));
}

}  // namespace
}  // namespace testing
