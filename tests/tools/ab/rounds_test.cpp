// How `ab` adds rounds and resumes them. The metric is a plugin's, which no clock can change.
#include <doctest/doctest.h>

#include <cstdio>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* calm_and_noisy = R"(
model: costly
device: reference
threads: 1
measure: {repeats: 3, warmup_steps: 0, steps: 1}
sweep: {model.wobble: [0, 0.02]}
)";

struct Turns : Program {
  Finished ab(Words arguments, const char* experiment = calm_and_noisy,
              const char* metric = "score") {
    arguments.insert(arguments.begin(),
                     {"ab", home.write("ab.yaml", experiment), "--out", "out", "--json", "c.json",
                      "--metric", metric, "--plugin-dir", test_plugin_folder("costly")});
    return call(arguments);
  }
  [[nodiscard]] Json read(const fs::path& file) const {
    return Json::parse(plugbench::read_if_present(home.path() / file));
  }
  [[nodiscard]] Json compared(size_t index) const { return read("c.json").at("cases").at(index); }
  [[nodiscard]] Json repeats(const char* side, size_t index) const {
    return read(fs::path("out") / side / "results.json").at("cases").at(index).at("repeats");
  }
};

TEST_CASE_FIXTURE(Turns, "ab adds rounds to the undecided case alone, until it is decided") {
  const Finished done = ab({});
  REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
  CHECK(compared(0).at("rounds") == 3);
  CHECK(compared(1).at("rounds") > 3);
  CHECK(compared(1).at("rounds") == repeats("a", 1).size());
  CHECK(compared(1).at("rounds") == repeats("b", 1).size());
  CHECK(contains(done.err, "after 3 rounds: inconclusive"));
  CHECK(call({"report", "out/a", "out/b"}).exit_code == 0);
}

TEST_CASE_FIXTURE(Turns, "an ab that ran out of time is resumed, and keeps its repeats") {
  const Finished first = ab({"--max-seconds", "0"});
  REQUIRE_MESSAGE(first.exit_code == 4, first.out, first.err);
  CHECK(contains(compared(1).at("reason"), "--resume"));
  const Json kept = repeats("b", 1);
  CHECK(contains(ab({}).err, "--resume"));
  CHECK(contains(ab({"--resume", "--b", "seed=3"}).err, "cannot resume"));
  const Finished second = ab({"--resume"});
  REQUIRE_MESSAGE(second.exit_code == 0, second.out, second.err);
  CHECK(repeats("b", 0).size() == 3);
  CHECK(repeats("b", 1).size() > 3);
  CHECK(repeats("b", 1).at(2) == kept.at(2));
}

TEST_CASE_FIXTURE(Turns, "an ab is not resumed with another value of B's variable") {
  const auto with_score = [&](const std::string& score) {
    return ab({"--only", "model.wobble=0", "--resume", "--b-env", "COSTLY_SCORE=" + score});
  };
  CHECK(with_score("1.0").exit_code == 0);
  CHECK(with_score("1.0").exit_code == 0);
  CHECK(contains(with_score("0.1").err, "--b-env has other values"));
}

TEST_CASE_FIXTURE(Turns, "ab takes a latency that only the finished case has") {
  const Finished done =
      ab(setting({"measure.steps=10001"}, {"--only", "model.wobble=0", "--max-seconds", "0"}),
         calm_and_noisy, "p99_latency");
  CHECK_MESSAGE(done.exit_code != 2, done.err);
  CHECK(compared(0).at("new") > 0);
}

TEST_CASE_FIXTURE(Turns, "a round whose halves an interruption parted is never used") {
  const Words calm{"--only", "model.wobble=0"};
  REQUIRE(ab(calm).exit_code == 0);
  // As if it had been stopped before B's last repeat.
  fs::remove(home.path() / "out/b/results.json");
  const auto entries = std::distance(fs::directory_iterator(home.path() / "out/b/resume"), {}) - 1;
  REQUIRE(fs::remove(home.path() / "out/b/resume" / (std::to_string(entries) + ".jsonl")));
  for (int resumption = 0; resumption < 2; ++resumption) {
    const Finished done = ab({"--only", "model.wobble=0", "--resume"});
    REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
    CHECK(compared(0).at("rounds") == 4);
    CHECK(compared(0).at("rounds_used") == 3);
  }
}

TEST_CASE_FIXTURE(Turns, "a resumed B keeps the tuning that it took from A") {
  environment["TEST_PRETEND_DEVICES"] = "1";
  Words options = with_test_plugin("pretend", {"device=pretend"});
  options.insert(options.end(), {"--max-seconds", "0"});
  REQUIRE(ab(options, tiny_network, "peak_memory").exit_code == 4);
  options.back() = "600";
  options.insert(options.end(), {"--resume", "--threshold", "1000%"});
  const Finished done = ab(options, tiny_network, "peak_memory");
  REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
  CHECK(repeats("b", 0).at(2).at("properties").at("tuned_by") ==
        repeats("a", 0).at(0).at("properties").at("tuned_by"));
}

TEST_CASE_FIXTURE(Turns, "a plugin's worse metric exits 1 by default") {
  const Finished done =
      ab({"--only", "model.wobble=0", "--b-env", "COSTLY_SCORE=0.5", "--threshold", "100000%"},
         calm_and_noisy, "samples_per_second");
  CHECK_MESSAGE(done.exit_code == 1, done.out, done.err);
  CHECK(contains(compared(0).at("reason"), "score went from 1.000 to 0.5000"));
  CHECK(call({"compare", "out/a", "out/b", "--threshold", "100000%"}).exit_code == 1);
}

TEST_CASE_FIXTURE(Turns, "a metric that cannot be compared is refused after one round") {
  for (const auto& [metric, cause] : {std::pair{"aimless", "has no direction"},
                                      {"scroe", "did you mean 'score'"},
                                      {"decode_tokens_per_second", "no case can be compared"}}) {
    fs::remove_all(home.path() / "out");
    const Finished done = ab({}, calm_and_noisy, metric);
    CHECK(done.exit_code == 2);
    CHECK_MESSAGE(contains(done.err, cause), done.err);
    CHECK(repeats("a", 1).size() == 1);
  }
  CHECK(contains(ab({"--max-seconds", "-1"}).err, "from 0 up"));
}

TEST_CASE_FIXTURE(Turns, "a learning rate that ruins Fashion-MNIST's accuracy exits 1") {
  if (!fs::exists("/usr/share/datasets/fashion-mnist") ||
      !fs::exists(PLUGBENCH_BINARY_DIR "/lib/plugbench/mnist.so")) {
    std::puts("SKIPPED: Debian's dataset-fashion-mnist is not installed");
    return;
  }
  const Finished done = ab({"--b", "optimizer.learning_rate=1e-9", "--max-seconds", "0"}, R"(
model: {type: fcn, hidden: [32], activation: relu}
dataset: {type: mnist, root: /usr/share/datasets/fashion-mnist}
optimizer: {type: sgd, learning_rate: 0.1}
device: cpu
batch_size: 128
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 100}
)",
                           "samples_per_second");
  CHECK_MESSAGE(done.exit_code == 1, done.out, done.err);
  CHECK(contains(compared(0).at("reason"), "accuracy went from 0."));
}

}  // namespace
}  // namespace testing
