#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/free_memory.hpp"
#include "core/base/text/refusal.hpp"
#include "core/tools/find_batch/find_batch.hpp"
#include "tests/cli/experiments.hpp"
#include "tests/tools/terminal_text.hpp"

namespace testing {
namespace {

constexpr const char* costly = R"(
device: reference
threads: 1
measure: {repeats: 2, warmup_steps: 0, seconds: 0.01}
)";

struct Finder : Program {
  Finished find(const std::string& experiment, Words arguments) {
    arguments.insert(arguments.begin(), {"find-batch", home.write("find.yaml", experiment), "--out",
                                         "out", "--plugin-dir", test_plugin_folder("costly")});
    return call(arguments);
  }
  [[nodiscard]] Json cases(const char* file) const {
    return Json::parse(plugbench::read_if_present(home.path() / "out" / file)).at("cases");
  }
};

TEST_CASE_FIXTURE(Finder,
                  "find-batch confirms an answer within the budget, and predicts the largest") {
  const Finished done =
      find(with(costly, "model: {type: costly, step_us: 20000, row_us: 10000, row_bytes: 1000000}"),
           {"--latency", "300ms"});
  REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
  const Json answer = cases("batch.json").at(0);
  // A busy machine can only make the answer smaller.
  CHECK(answer.at("best_batch") <= 28);
  CHECK(answer.at("p99_latency") <= 0.3);
  CHECK(answer.at("largest_batch").get<double>() * 1e6 /
            static_cast<double>(plugbench::free_memory_bytes()) ==
        doctest::Approx(0.85).epsilon(0.3));
  const Json measured = cases("results.json").at(0);
  CHECK(measured.at("config").at("batch_size") == answer.at("best_batch"));
  CHECK(measured.at("repeats").size() == 2);
  CHECK(measured.at("step_seconds").at("p99") == answer.at("p99_latency"));
  CHECK(find(costly + std::string("model: costly"), {}).exit_code == 2);
}

TEST_CASE_FIXTURE(Finder,
                  "find-batch takes a sweep over the batch as one case, and verifies the best") {
  const Finished done =
      find(with(tiny_network, "sweep: {batch_size: [2, 1000000000], phase: [train, infer]}"),
           setting({"measure.seconds=0.01"}, {"--max-batch", "3"}));
  REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
  REQUIRE(cases("batch.json").size() == 2);
  CHECK(cases("batch.json").at(1).at("id") == "fcn phase=infer");
  CHECK(cases("batch.json").at(1).at("largest_batch") == 3);
  CHECK(cases("results.json").at(1).at("verified") == true);
  CHECK(widest_line(done.out.substr(0, done.out.find("Answers:"))) <= 80);
}

TEST_CASE_FIXTURE(Finder, "a case with no answer exits 3 and says why, and the others get theirs") {
  const Finished done = find(with(costly, R"(cases:
  - {label: slow, model: {type: costly, step_us: 300000}}
  - {label: huge, model: {type: costly, row_bytes: 1000000000000000}}
  - {label: fine, model: costly})"),
                             {"--latency", "0.25 s", "--max-batch", "2"});
  CHECK_MESSAGE(done.exit_code == 3, done.out, done.err);
  const Json answers = cases("batch.json");
  CHECK(answers.at(0).at("best_batch").is_null());
  CHECK(contains(answers.at(0).at("error"), "no batch was found within 250.0 ms"));
  CHECK(answers.at(1).at("largest_batch").is_null());
  CHECK(contains(answers.at(1).at("error"), "are available"));
  CHECK(answers.at(2).at("largest_batch") == 2);
  CHECK(cases("results.json").at(0).at("status") == "failed");
}

TEST_CASE("a latency needs its unit") {
  using plugbench::parse_latency;
  CHECK(parse_latency("50ms") == doctest::Approx(0.05));
  CHECK(parse_latency(" 0.2 S") == doctest::Approx(0.2));
  CHECK(parse_latency("500µs") * 1e6 == doctest::Approx(500));
  for (const char* typed : {"50", "0ms", "-1s", "ms", "1,5ms", "nans", "5 min"}) {
    CHECK_THROWS_AS(parse_latency(typed), plugbench::Refusal);
  }
}

}  // namespace
}  // namespace testing
