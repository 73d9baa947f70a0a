// The shapes are those of github-action-benchmark's `BenchmarkResult` and of the Bencher Metric
// Format's schema.
#include <doctest/doctest.h>

#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

// Its second case fails.
struct Exported : Program {
  Finished run =
      Program::run(with(tiny_network, "phase: infer\nsweep: {batch_size: [4, 2000000000]}"),
                   setting({"measure.repeats=2", "dataset.shape=[6000]"}));

  Finished exported(const char* format, Words arguments = {}) {
    arguments.insert(arguments.begin(), {"export", run.folder, "--format", format});
    return call(arguments);
  }
};

TEST_CASE_FIXTURE(
    Exported,
    "github-action-benchmark gets a list with a name, a unit and a number for each rate") {
  const Finished done = exported("github-benchmark");
  REQUIRE_MESSAGE(done.exit_code == 0, done.err);
  CHECK(contains(done.err, "is left out: its status is oom"));
  const Json entries = Json::parse(done.out);
  REQUIRE(entries.size() == 1);
  const Json& rate = run.at(0).at("samples_per_second");
  CHECK(entries[0].size() == 5);
  CHECK(entries[0].at("name") == "fcn batch_size=4");
  CHECK(entries[0].at("unit") == "samples/s");
  CHECK(entries[0].at("value") == rate.at("mean"));
  const std::string range = entries[0].at("range");
  CHECK(std::stod(range.substr(range.find(' '))) ==
        doctest::Approx(rate.at("ci95")[1].get<double>() - rate.at("mean").get<double>())
            .epsilon(0.01));
  CHECK(contains(entries[0].at("extra"), "2 repeats, verified"));

  const Finished latency = exported("github-benchmark", {"--metric", "p99_latency"});
  CHECK(Json::parse(latency.out).at(0).at("value") == run.at(0).at("metrics").at("p99_latency"));
  CHECK(contains(latency.err, "customSmallerIsBetter"));
  CHECK(exported("github-benchmark", {"--metric", "p99_latnecy"}).exit_code == 2);
  CHECK(exported("bencher", {"--metric", "p99_latency"}).exit_code == 2);
}

TEST_CASE_FIXTURE(
    Exported, "Bencher gets a value and its bounds for each measure, with latency in nanoseconds") {
  const Json benchmarks = Json::parse(exported("bencher").out);
  REQUIRE(benchmarks.size() == 1);
  const Json& measures = benchmarks.at("fcn batch_size=4");
  for (const Json& measure : measures) {
    CHECK(measure.at("value").is_number());
    CHECK(measure.size() == (measure.contains("lower_value") ? 3 : 1));
  }
  const Json& rate = run.at(0).at("samples_per_second");
  CHECK(measures.at("throughput") == Json{{"value", rate.at("mean")},
                                          {"lower_value", rate.at("ci95")[0]},
                                          {"upper_value", rate.at("ci95")[1]}});
  CHECK(measures.at("latency").at("value").get<double>() ==
        doctest::Approx(1e9 * run.at(0).at("step_seconds").at("mean").get<double>()));
  CHECK(measures.contains("p99_latency"));
  CHECK_FALSE(measures.contains("checked_kernels"));
  CHECK(Json::parse(exported("bencher-v1").out).at("fcn batch_size=4").at(0).at("measures") ==
        measures);
}

TEST_CASE_FIXTURE(Exported, "a dashboard's export replaces only its own kind") {
  home.write("theirs.json", R"({"parse": {"throughput": {"value": 1}}})");
  for (const char* format : {"github-benchmark", "bencher", "bencher-v1"}) {
    CHECK(exported(format, {"--to", format}).exit_code == 0);
    CHECK(exported(format, {"--to", format}).exit_code == 0);
    CHECK(exported(format, {"--to", "theirs.json"}).exit_code == 2);
    CHECK(exported(format, {"--to", run.folder / "results.json"}).exit_code == 2);
  }
}

TEST_CASE_FIXTURE(Exported, "the CSV says when, where and with which version a case ran") {
  const std::string csv = call({"report", run.folder, "--csv", "-"}).out;
  const Json& facts = run.results.at("environment");
  CHECK(contains(csv, ",notes,started,host,plugbench,"));
  CHECK(contains(csv, run.results.at("started").get<std::string>() + "," +
                          facts.at("host").get<std::string>() + "," +
                          facts.at("plugbench").get<std::string>()));
}

}  // namespace
}  // namespace testing
