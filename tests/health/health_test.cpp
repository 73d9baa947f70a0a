// `plugbench health` on this machine's CPU.
#include <doctest/doctest.h>

#include "tests/health/health_run.hpp"

namespace testing {
namespace {

Words on_cpu(Program& program, const std::string& model, Words more = {}) {
  more.insert(more.end(), {"--device", "cpu", "--plugin-dir", test_plugin_folder("flaky"), "--soak",
                           program.home.write("soak.yaml", "model: " + model)});
  return more;
}

std::string cpu_of(const HealthRun& run) {
  return run.results.at("nodes").at(0).at("devices").at(0).at("device");
}

TEST_CASE("health checks products, memory and a verified soak, and writes three files") {
  Program program;
  const HealthRun run(program, "out", {"--device", "cpu"});
  INFO(run.out, run.err);
  const std::map<std::string, int> codes{{"healthy", 0}, {"suspect", 1}, {"inconclusive", 4}};
  CHECK(run.exit_code == codes.at(run.results.at("verdict")));
  CHECK(run.out.ends_with("\n" + run.summary() + "\n"));
  for (const auto& [name, variant] : {std::pair{"matmul", "fp32"},
                                      {"memory", "bandwidth"},
                                      {"memory", "patterns"},
                                      {"soak", "gpt2 train"}}) {
    const Json check = run.check(cpu_of(run), name, variant);
    REQUIRE_MESSAGE(check.is_object(), name);
    CHECK(check.at("value") > 0);
    CHECK(check.at("basis") != "");
  }
  CHECK(contains(plugbench::read_file(run.folder / "health.xml"), R"(matmul fp32">)"));
  CHECK(contains(plugbench::read_file(run.folder / "health.html"), "<th>memory patterns<small>"));
  CHECK(HealthRun(program, "out", {}).exit_code == 2);
}

TEST_CASE("a flipped bit in the soak makes the machine faulty, and names the device and the step") {
  Program program;
  const HealthRun run(program, "out",
                      on_cpu(program, "{type: flaky_net, place: backward, call: 1}"));
  INFO(run.out, run.err);
  CHECK(run.exit_code == 3);
  CHECK(run.results.at("verdict") == "faulty");
  CHECK((run.summary().starts_with("faulty: the CPU, soak") ||
         run.summary().starts_with("faulty: socket ")));
  CHECK(contains(run.summary(), "step 2, after"));
  CHECK(contains(plugbench::read_file(run.folder / "health.xml"), R"(<error type="faulty")"));
}

TEST_CASE("an accepted run with more cores or another instruction set is a finding") {
  Program program;
  HealthRun accepted(program, "accepted", on_cpu(program, "flaky_net"));
  for (Json& check : accepted.results.at("checks")) {
    check["value"] =
        check.at("name") == "cores" ? Json(check.at("value").get<double>() + 1) : check.at("value");
  }
  for (Json& device : accepted.results.at("nodes").at(0).at("devices")) {
    device["instruction_set"] = "<avx1024>";
  }
  program.home.write("accepted/health.json", accepted.results.dump());
  const HealthRun run(program, "out", on_cpu(program, "flaky_net", {"--against", "accepted"}));
  INFO(run.out, run.err);
  CHECK(run.exit_code == 1);
  CHECK(run.check("node", "cores").at("verdict") == "suspect");
  CHECK(run.check(cpu_of(run), "instruction_set").at("verdict") == "suspect");
  CHECK(contains(plugbench::read_file(run.folder / "health.html"), "used &lt;avx1024&gt;"));
}

TEST_CASE("bad options of health are refused before any check") {
  Program program;
  program.home.write("damaged.json", R"({"format": 1, "checks": [{"value": "much"}]})");
  program.home.write("newer.json", R"({"format": 2, "checks": 3})");
  program.home.write("other.json", R"({"format": 1, "cases": []})");
  program.home.write("two.yaml", "{model: fcn5, sweep: {batch_size: [1, 2]}}");
  for (const auto& [words, message] : std::vector<std::pair<Words, std::string>>{
           {{"--timeout", "soon"}, "takes a number of seconds"},
           {{"--against", "nowhere"}, "is no file of `plugbench health`"},
           {{"--against", "damaged.json"}, "'checks[0].value' is not a number"},
           {{"--against", "newer.json"}, "from a newer plugbench"},
           {{"--against", "other.json"}, "holds no checks"},
           {{"--device", "cuda:1"}, "takes a back end"},
           {{"--soak", "two.yaml"}, "one case with one replica"},
           {{"--hostfile", "nowhere"}, "No such file"}}) {
    const HealthRun run(program, "out", words);
    CHECK(run.exit_code == 2);
    CHECK_MESSAGE(contains(without_line_breaks(run.err), message), run.err);
    CHECK(!std::filesystem::exists(run.folder));
  }
}

}  // namespace
}  // namespace testing
