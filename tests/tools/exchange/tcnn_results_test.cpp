#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"

using namespace testing;

namespace {

// A case that ended ok with this rate, or as oom where the rate is 0.
Json stored(const char* phase, int batch_size, double rate, const char* settings = "{}") {
  Json one = Json::parse(R"({"id": "one", "status": "oom", "samples_per_second": null,
    "config": {"model": {"type": "net", "width": 64}, "fusion": true, "measure": {"steps": 1}}})");
  one["config"]["phase"] = phase;
  one["config"]["batch_size"] = batch_size;
  one["config"].merge_patch(Json::parse(settings));
  if (rate > 0) {
    one["status"] = "ok";
    one["samples_per_second"]["mean"] = rate;
  }
  return one;
}

std::string results_of(const std::vector<Json>& cases) {
  return Json{{"format", 1}, {"cases", cases}}.dump();
}

Finished exported(const std::string& results) {
  Program program;
  program.home.write("run/results.json", results);
  return program.call({"export", "run", "--format", "tcnn"});
}

}  // namespace

TEST_CASE("export pairs training with inference and leaves null where there is no rate") {
  const Finished done = exported(
      results_of({stored("train", 16, 3), stored("infer", 16, 0), stored("train", 4, 1),
                  stored("infer", 4, 2, R"({"measure": {"steps": 2}})"), stored("infer", 100, 4)}));
  CHECK(done.exit_code == 0);
  CHECK(Json::parse(done.out) == Json::parse(R"({"net": [
    {"batch_size": 4, "training_throughput": 1, "inference_throughput": 2},
    {"batch_size": 16, "training_throughput": 3, "inference_throughput": null},
    {"batch_size": 100, "training_throughput": null, "inference_throughput": 4}]})"));
  CHECK(contains(done.err, "oom"));
}

TEST_CASE("export never merges distinct methods nor loses a case") {
  const Json methods =
      Json::parse(exported(results_of({stored("train", 4, 1), stored("train", 4, 2),
                                       stored("infer", 4, 3, R"({"fusion": false})"),
                                       stored("train", 8, 4, R"({"model": {"width": 128}})"),
                                       stored("train", 4, 5, R"({"model": {"type": "other"}})")}))
                      .out);
  CHECK(methods.size() == 5);
  const auto rate = [&](const char* method, const char* key = "training_throughput") {
    CHECK(methods.at(method).size() == 1);
    return methods.at(method).at(0).at(key);
  };
  CHECK(rate("net fusion=true model.width=64") == 1);
  CHECK(rate("net fusion=true model.width=64 #2") == 2);
  CHECK(rate("net fusion=false model.width=64", "inference_throughput") == 3);
  CHECK(rate("net fusion=true model.width=128") == 4);
  CHECK(rate("other") == 5);
}

TEST_CASE("export gives a real run's rates and never writes over its results") {
  Program program;
  const Finished run = program.run(with(tiny_network, "sweep: {phase: [train, infer]}"));
  const auto to = [&](const std::string& file) {
    return program.call({"export", run.folder.string(), "--format", "tcnn", "--to", file});
  };
  CHECK(to((run.folder / "results.json").string()).exit_code == 2);
  CHECK(to(".").exit_code == 2);
  CHECK(to("absent/rates.json").exit_code == 2);
  std::filesystem::create_symlink("rates.json", program.home.path() / "link.json");
  for (const char* file : {"rates.json", "link.json"}) {
    program.home.write("rates.json", "");
    CHECK(to(file).out.empty());
    const Json row =
        Json::parse(plugbench::read_if_present(program.home.path() / "rates.json")).at("fcn").at(0);
    CHECK(row.at("batch_size") == 4);
    CHECK(row.at("training_throughput") == run.at(0).at("samples_per_second").at("mean"));
    CHECK(row.at("inference_throughput") == run.at(1).at("samples_per_second").at("mean"));
  }
  CHECK(program.call({"export", run.folder.string()}).exit_code == 2);
  CHECK(program.call({"export", run.folder.string(), "--format", "xls"}).exit_code == 2);
  CHECK(contains(program.call({"export", ".", "--format", "tcnn"}).err, "results.json"));
}

TEST_CASE("damaged or newer results are refused by name") {
  const std::string sound = results_of({stored("train", 4, 1)});
  Json without_rate = stored("train", 4, 0);
  without_rate["status"] = "ok";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "damaged"},
           {sound.substr(0, sound.size() / 2), "damaged"},
           {"[1]", "top level"},
           {R"({"format": 2})", "newer"},
           {R"({"format": "1"})", "'format'"},
           {R"({"format": 1, "cases": {}})", "'cases'"},
           {results_of({stored("train", 4, 1), without_rate}), "cases[1].samples_per_second"},
           {results_of({stored("test", 4, 1)}), "config.phase"},
           {results_of({stored("train", -4, 1)}), "config.batch_size"},
           {results_of({stored("train", 4, 1, R"({"seed": [[0]]})")}), "config.seed"}}) {
    const Finished refused = exported(text);
    CAPTURE(refused.err);
    CHECK(refused.exit_code == 2);
    CHECK(refused.out.empty());
    CHECK(contains(refused.err, "run/results.json"));
    CHECK(contains(refused.err, cause));
  }
}

TEST_CASE("export never passes generation off as inference") {
  const Finished mixed = exported(results_of({stored("train", 4, 1), stored("generate", 4, 2)}));
  CHECK(Json::parse(mixed.out).at("net").at(0).at("inference_throughput").is_null());
  CHECK(contains(mixed.err, "no place for generation"));
  CHECK(exported(results_of({stored("generate", 4, 2)})).exit_code == 2);
}
