// The command line, and what a sound run writes.
#include <doctest/doctest.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "core/process/files.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;

TEST_CASE("every command has help and the program has a version") {
  Program program;
  const Finished overview = program.call({"--help"});
  for (const std::string command :
       {"run", "diagnose", "list", "describe", "doctor", "import", "export"}) {
    CHECK(contains(overview.out, "  " + command));
    const Finished help = program.call({command, "--help"});
    CHECK(help.exit_code == 0);
    CHECK(contains(help.out, "Usage: plugbench " + command));
    CHECK(contains(help.out, "--plugin-dir"));
  }
  CHECK(program.call({"--version"}).out.starts_with("plugbench "));
}

TEST_CASE("bad usage exits with 2 and says what to do") {
  Program program;
  program.home.write("sound.yaml", tiny_network);
  program.home.write("typo.yaml", "model: fcn5\nbatch_szie: 64\n");
  for (const auto& [words, message] : std::vector<std::pair<Words, std::string>>{
           {{}, "give a command"},
           {{"lsit"}, "did you mean 'list'?"},
           {{"sound.yaml"}, "did you mean 'run sound.yaml'?"},
           {{"run"}, "needs a FILE"},
           {{"run", "absent.yaml"}, "absent.yaml"},
           {{"run", "typo.yaml"}, "typo.yaml:2"},
           {{"run", "sound.yaml", "more.yaml"}, "unexpected argument 'more.yaml'"},
           {{"run", "sound.yaml", "--dryrun"}, "did you mean '--dry-run'?"},
           {{"run", "sound.yaml", "--out"}, "--out"},
           {{"run", "sound.yaml", "--out", "sound.yaml"}, "cannot write results"},
           {{"run", "sound.yaml", "--allow", "crashed"}, "only 'unsupported'"},
           {{"run", "sound.yaml", "--set", "batch_size=0"}, "batch_size"},
           {{"list", "--plugin-dir", "absent"}, "--plugin-dir absent"},
           {{"describe", "vgg61"}, "did you mean 'vgg16'?"}}) {
    const Finished refused = program.call(words);
    CAPTURE(refused.err);
    CHECK(refused.exit_code == 2);
    CHECK(contains(refused.err, message));
    CHECK(refused.out.empty());
  }
  CHECK_FALSE(fs::exists(program.home.path() / "runs"));
}

TEST_CASE("describe and doctor show what the plugins declare") {
  Program program;
  const Finished sgd = program.call({"describe", "sgd"});
  CHECK(sgd.exit_code == 0);
  CHECK(contains(sgd.out, "momentum"));
  CHECK(contains(sgd.out, "sgd.so"));
  const Finished doctor = program.call({"--plugin-dir", test_plugin_folder("pretend"), "doctor"});
  CHECK(doctor.exit_code == 0);
  CHECK(contains(doctor.out, "the pretend driver is not installed"));
  CHECK(contains(doctor.out, "libpretend"));
  CHECK(contains(doctor.out, "reference"));
}

TEST_CASE("the published figures follow from the repeats") {
  Program program;
  const Finished run = program.run(tiny_network, setting({"measure.repeats=3", "name=sums"}));
  REQUIRE(run.exit_code == 0);
  CHECK(run.results.at("format") == 1);
  CHECK(run.results.at("name") == "sums");
  CHECK(run.results.at("quick") == false);
  const Json& one = run.at(0);
  CHECK(one.at("error").is_null());
  CHECK(one.at("verified") == true);
  CHECK(one.at("parameters") == 6 * 8 + 8 + 8 * 3 + 3);
  CHECK(one.at("forward_macs") == 6 * 8 + 8 * 3);
  CHECK(one.at("config").at("model").at("classes") == 3);
  CHECK(one.at("peak_memory_bytes").at("host") > 1 << 20);
  CHECK(one.at("peak_memory_bytes").at("device").is_null());
  CHECK(one.at("artifacts") == Json::object());
  CHECK(one.at("metrics").at("loss") == one.at("repeats").back().at("losses").back());
  CHECK(contains(one.at("loaded_libraries").dump(), "/fcn.so"));

  std::vector<double> rates;
  std::vector<double> steps;
  for (const Json& repeat : one.at("repeats")) {
    CHECK(repeat.at("samples") == 12);
    CHECK(repeat.at("losses") == one.at("repeats").at(0).at("losses"));
    rates.push_back(12 / repeat.at("seconds").get<double>());
    steps.insert(steps.end(), repeat.at("step_seconds").begin(), repeat.at("step_seconds").end());
  }
  REQUIRE(steps.size() == 9);
  std::ranges::sort(steps);
  CHECK(one.at("step_seconds").at("p50") == steps[4]);
  const double mean = (rates[0] + rates[1] + rates[2]) / 3;
  const double deviation =
      std::hypot(rates[0] - mean, rates[1] - mean, rates[2] - mean) / std::sqrt(2.0);
  constexpr double student_t = 4.302653;  // 97.5% at two degrees of freedom, from tables
  const Json& rate = one.at("samples_per_second");
  CHECK(rate.at("mean").get<double>() == doctest::Approx(mean));
  CHECK(rate.at("ci95").at(1).get<double>() ==
        doctest::Approx(mean + student_t * deviation / std::sqrt(3.0)));

  const Json& plugins = run.results.at("environment").at("plugins");
  CHECK(plugins.size() == 4);
  CHECK(plugins.at(0).at("sha256").get<std::string>().size() == 64);
  // results.json, report.html and resume/, and nothing that a worker left.
  CHECK(std::distance(fs::directory_iterator(run.folder), {}) == 3);
}

TEST_CASE("the table goes to standard output and the step log to standard error") {
  Program program;
  const Finished run = program.run(tiny_network, setting({"measure.log_every=1"}));
  CHECK(contains(run.out, "samples/s"));
  CHECK(contains(run.err, "step 3, loss"));
  CHECK_FALSE(contains(run.out, "step 3"));
  CHECK(run.err.find_first_of("\r\x1b") == std::string::npos);
}

TEST_CASE("--quick is one repeat that is marked and has no interval") {
  Program program;
  const Finished run =
      program.run("{model: {type: fcn, hidden: [8]}, device: cpu, sweep: {batch_size: [2, 3]}}",
                  {"--quick", "--only", "batch_size=3"});
  REQUIRE(run.statuses() == "ok");
  CHECK(run.at(0).at("id") == "fcn batch_size=3");
  CHECK(run.results.at("quick") == true);
  CHECK(run.at(0).at("repeats").size() == 1);
  CHECK(run.at(0).at("samples_per_second").at("ci95").is_null());
  CHECK(contains(run.out, "unfit"));
}

TEST_CASE("each run with no --out gets a new folder under runs") {
  Program program;
  program.home.write("a.yaml", with(tiny_network, "name: ../../up"));
  CHECK(program.call({"run", "a.yaml"}).exit_code == 0);
  CHECK(program.call({"run", "a.yaml"}).exit_code == 0);
  int results = 0;
  for (const auto& entry : fs::directory_iterator(program.home.path() / "runs")) {
    results += static_cast<int>(fs::exists(entry.path() / "results.json"));
  }
  CHECK(results == 2);
}

TEST_CASE("hostile labels stay text and each case gets its own folder inside the output") {
  Program program;
  const Finished run = program.run(with(tiny_network, R"(
name: "\e]0;title\a"
weights: {save: w.safetensors}
cases: [{label: ../../x}, {label: /x}, {label: X}, {label: "\e[2J"}, {label: 模型}, {label: results.json}])"));
  REQUIRE(run.exit_code == 0);
  CHECK_FALSE(contains(run.out + run.err, "\x1b"));
  CHECK(run.at(3).at("id") == "\x1b[2J");
  std::set<fs::path> folders;
  for (const Json& one : run.results.at("cases")) {
    const fs::path file =
        fs::canonical(run.folder / one.at("artifacts").at("weights").get<std::string>());
    CHECK(file.parent_path().parent_path() == fs::canonical(run.folder));
    folders.insert(file.parent_path());
  }
  CHECK(folders.size() == 6);
}

TEST_CASE("a worker gets its thread count and waits passively beside loader threads") {
  Program program;
  program.environment["OMP_NUM_THREADS"] = "3";
  const std::string experiment = R"(
{model: faulty, device: reference, measure: {repeats: 1, warmup_steps: 0, steps: 1},
 cases: [{label: default}, {threads: 1, pipeline: {mode: prefetch}}]})";
  const Finished run = program.run(experiment, with_test_plugin("faulty"));
  REQUIRE(run.exit_code == 0);
  const auto seen = [&](size_t index) {
    return run.at(index).at("repeats").at(0).at("properties");
  };
  CHECK(run.at(0).at("config").at("threads") == 3);
  CHECK(seen(0) == Json{{"threads", "3"}, {"wait_policy", "unset"}});
  CHECK(seen(1) == Json{{"threads", "1"}, {"wait_policy", "passive"}});
}

TEST_CASE("a cooldown lies between repeats and is not taken for a hang") {
  Program program;
  const auto start = std::chrono::steady_clock::now();
  const Finished run = program.run(
      tiny_network,
      setting({"measure.repeats=2", "measure.cooldown_seconds=2.2", "measure.timeout_seconds=2"}));
  CHECK(run.exit_code == 0);
  CHECK((std::chrono::steady_clock::now() - start >= std::chrono::milliseconds(2200)));
}

TEST_CASE("a dry run gives the published counts and writes nothing") {
  Program program;
  for (const auto& [model, parameters, macs] : std::vector<std::array<std::string, 3>>{
           {"fcn5", "14,205,962", "14,198,784"},
           {"fcn8", "22,609,930", "22,597,632"},
           {"vgg16", "138,357,544", "15,470,264,320"},
           {"{type: vgg16, batch_norm: true}", "138,365,992", "15,470,264,320"}}) {
    const Finished run = program.run(
        "{device: cpu, phase: infer, batch_size: 1, model: " + model + "}", {"--dry-run"});
    CAPTURE(run.out);
    CHECK(run.exit_code == 0);
    CHECK(contains(run.out, " " + parameters + " "));
    CHECK(contains(run.out, " " + macs + " "));
    CHECK(contains(run.out, R"("phase":"infer")"));
    CHECK_FALSE(fs::exists(run.folder));
  }
  const Finished large = program.run("{model: vgg16, batch_size: 100000000}", {"--dry-run"});
  CHECK(large.exit_code == 3);
  CHECK(contains(large.out, "oom"));
}

TEST_CASE("every bundled config resolves") {
  Program program;
  int configs = 0;
  for (const auto& entry : fs::recursive_directory_iterator(PLUGBENCH_SOURCE_DIR "/configs")) {
    if (entry.path().extension() != ".yaml") {
      continue;
    }
    ++configs;
    const Finished run = program.call({"run", entry.path(), "--dry-run"});
    CAPTURE(run.err + run.out);
    // Its data may not be here, and this machine may lack its device or its memory.
    CHECK((run.exit_code == 0 || run.exit_code == 3));
    CHECK(contains(run.out, "status"));
    CHECK_FALSE(contains(run.out, "crashed"));
    CHECK((!contains(run.out, "failed: ") || contains(run.out, "failed: dataset")));
  }
  CHECK(configs > 0);
}

}  // namespace
}  // namespace testing
