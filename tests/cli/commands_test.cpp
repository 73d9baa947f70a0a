// The command line, and what a sound run writes.
#include <doctest/doctest.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <set>

#include "core/base/system/files/io.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/terminal.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::joined;
using plugbench::split;

// A line may be longer only for a path, which cannot be broken, with no more than a label before
// it.
void check_fits_terminal(const std::string& text) {
  constexpr size_t longest_label = 20;
  for (const std::string& line : split(text, "\n")) {
    CAPTURE(line);
    const size_t last_word = line.rfind(' ') + 1;
    const bool is_path = last_word <= longest_label && contains(line.substr(last_word), "/");
    CHECK((plugbench::display_width(line) <= 80 || is_path));
  }
}

// The names in the rows of `plugbench --help`, as in {"plugin", "new"}.
std::vector<Words> listed_commands(const std::string& help) {
  std::vector<Words> commands;
  for (const std::string& line : split(help, "\n")) {
    if (line.starts_with("  ") && line[2] != ' ') {
      Words words = split(line.substr(0, line.find("  ", 2)), " ");
      std::erase_if(words,
                    [](const std::string& word) { return word != plugbench::lower_case(word); });
      commands.push_back(words);
    }
  }
  return commands;
}

TEST_CASE("every command has help that fits a terminal and the program has a version") {
  Program program;
  const Finished overview = program.call({"--help"});
  check_fits_terminal(overview.out);
  const std::vector<Words> commands = listed_commands(overview.out);
  REQUIRE_FALSE(commands.empty());
  CHECK(commands.front() == Words{"run"});

  std::set<std::string> files;
  for (const auto& entry : fs::directory_iterator(PLUGBENCH_SOURCE_DIR "/core/cli/commands")) {
    if (entry.path().extension() == ".cpp") {
      files.insert(entry.path().stem());
    }
  }
  for (Words words : commands) {
    const std::string name = joined(words, " ");
    CAPTURE(name);
    CHECK(files.erase(plugbench::replaced(joined(words, "_"), "-", "_")) == 1);
    words.emplace_back("--help");
    const Finished help = program.call(words);
    CHECK(help.exit_code == 0);
    CHECK(contains(help.out, "Usage: plugbench " + name));
    CHECK(contains(help.out, "--plugin-dir"));
    check_fits_terminal(help.out);
    words.insert(words.begin(), "help");
    words.pop_back();
    CHECK(program.call(words).out == help.out);
  }
  CHECK(files.empty());
  CHECK(listed_commands(program.call({"plugin", "--help"}).out) ==
        std::vector<Words>{{"plugin", "new"}, {"plugin", "check"}});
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
           {{"run", "sound.yaml", "--out", "a", "--out", "b"}, "more than once"},
           {{"run", "sound.yaml", "--dry"}, "unknown option '--dry'"},
           {{"list", "models"}, "unexpected argument 'models'"},
           {{"plugin"}, "plugin needs a command: new or check"},
           {{"plugin", "new", "model"}, "needs a kind"},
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

TEST_CASE("list and describe and doctor fit a terminal") {
  Program program;
  program.home.write("bad/page.so", "<html>" + std::string(1000, ' '));
  program.home.write("bad/fcn.so",
                     plugbench::read_file(PLUGBENCH_BINARY_DIR "/lib/plugbench/fcn.so"));
  check_fits_terminal(program.call({"list", "--plugin-dir", "bad"}).out);
  check_fits_terminal(program.call({"doctor", "--plugin-dir", "bad"}).out);
  const Json list = Json::parse(program.call({"list", "--json"}).out);
  for (const Json& component : list.at("components")) {
    const Finished shown = program.call({"describe", component.at("name").get<std::string>()});
    CHECK(shown.exit_code == 0);
    check_fits_terminal(shown.out);
  }
}

TEST_CASE("list --json gives the schema of the experiment keys") {
  Program program;
  const Json keys = Json::parse(program.call({"list", "--json"}).out).at("keys");
  std::map<std::string, Json> by_name;
  for (const Json& key : keys) {
    CHECK_FALSE(key.at("help").get<std::string>().empty());
    by_name[key.at("name").get<std::string>()] = key;
  }
  CHECK(by_name.at("measure.repeats").at("type") == "integer");
  CHECK(by_name.at("measure.repeats").at("minimum") == 1);
  CHECK(by_name.at("phase").at("default") == "train");
  CHECK(by_name.at("phase").at("choices") == Json{"train", "infer", "generate"});
}

TEST_CASE("doctor --json has the facts of the text") {
  Program program;
  program.environment["OMP_NUM_THREADS"] = "999";
  program.home.write("bad/\x1b[2J.so", "");
  Words words{"doctor",       "--plugin-dir", test_plugin_folder("pretend"),
              "--plugin-dir", "bad",          "--json"};
  const auto device_in = [](const Json& facts, const std::string& name) {
    for (const Json& device : facts.at("devices")) {
      if (device.at("device") == name) {
        return device;
      }
    }
    return Json();
  };
  CHECK(device_in(Json::parse(program.call(words).out), "pretend").at("problem") ==
        "not available: the pretend driver is not installed");

  program.environment["TEST_PRETEND_DEVICES"] = "2";
  const Finished json = program.call(words);
  words.pop_back();
  const Finished text = program.call(words);
  CHECK(json.exit_code == 0);
  CHECK(text.exit_code == 0);
  CHECK_FALSE(contains(json.out + text.out, "\x1b"));
  const Json facts = Json::parse(json.out);
  CHECK(text.out.starts_with("plugbench " + facts.at("version").get<std::string>() + "\n"));
  CHECK(facts.at("machine").at("default_threads") == 999);
  CHECK(contains(text.out, "999 by default"));
  CHECK(facts.at("machine").at("variables").at("OMP_NUM_THREADS") == "999");
  CHECK(facts.at("machine").at("memory_bytes") > 1 << 20);
  CHECK(device_in(facts, "reference").at("problem").is_null());
  CHECK(contains(facts.at("devices").dump(), "Card 1"));
  CHECK(contains(text.out, "Card 1"));
  CHECK(contains(text.out, "takes " + facts.at("auto_device").get<std::string>()));
  CHECK(facts.at("libraries").at("libpretend") == "7.1");
  for (const Json& folder : facts.at("plugin_folders")) {
    const auto path = folder.at("path").get<std::string>();
    CHECK(contains(text.out, path));
    CHECK(folder.at("exists") == fs::is_directory(path));
  }
  CHECK(facts.at("plugin_problems").at("broken").size() == 1);
  CHECK(contains(text.out, "These plugin files are broken"));
  CHECK(contains(facts.at("disturbances").at(0).get<std::string>(), "threads share"));
  CHECK(contains(text.out, "threads share"));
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
  CHECK(seen(0) == Json{{"threads", "3"}, {"wait_policy", "unset"}, {"spins", "unset"}});
  CHECK(seen(1) == Json{{"threads", "1"}, {"wait_policy", "passive"}, {"spins", "5000"}});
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
           {"resnet50", "25,557,032", "4,089,184,256"},
           {"vgg16", "138,357,544", "15,470,264,320"},
           {"{type: vgg16, batch_norm: true}", "138,365,992", "15,470,264,320"}}) {
    const Finished run = program.run(
        "{device: cpu, phase: infer, batch_size: 1, model: " + model + "}", {"--dry-run"});
    CAPTURE(run.out);
    CHECK(run.exit_code == 0);
    CHECK(contains(run.out, " " + parameters + " "));
    CHECK(contains(run.out, " " + macs + " "));
    CHECK(contains(run.out, "phase=infer"));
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
