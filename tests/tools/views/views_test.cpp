#include <doctest/doctest.h>

#include <csignal>
#include <thread>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"

using namespace testing;
using plugbench::read_if_present;

namespace {

Json stored(const std::string& id, double rate, int batch_size = 4) {
  Json one = Json::parse(R"({"status": "ok", "verified": true,
    "config": {"model": {"type": "net"}, "phase": "train"},
    "step_seconds": {"mean": 0.002, "p50": 0.002},
    "repeats": [{"steps": 2, "samples": 8, "seconds": 0.004, "step_seconds": [0.001, 0.003]}]})");
  one["id"] = id;
  one["config"]["batch_size"] = batch_size;
  one["samples_per_second"] = {{"mean", rate}, {"ci95", {0.95 * rate, 1.05 * rate}}};
  return one;
}

Json failed(const std::string& id, const char* status, const std::string& error) {
  Json one = stored(id, 1);
  one.merge_patch({{"status", status}, {"error", error}, {"samples_per_second", nullptr}});
  return one;
}

Json results_of(const std::vector<Json>& cases) {
  return {{"format", 1}, {"name", "study"}, {"cases", cases}};
}

std::string view(Program& program, const Json& results, const std::string& option) {
  program.home.write("run/results.json", results.dump());
  const Finished done = program.call({"report", "run", option, "-"});
  REQUIRE_MESSAGE(done.exit_code == 0, done.err);
  return done.out;
}

std::string view(const Json& results, const std::string& option = "--html") {
  Program program;
  return view(program, results, option);
}

std::string section(const std::string& page, const std::string& id) {
  const size_t start = page.find("<section id=\"" + id + "\"");
  return start == std::string::npos ? ""
                                    : page.substr(start, page.find("</section>", start) - start);
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

void check_has(const std::string& text, const Words& parts) {
  for (const std::string& part : parts) {
    CHECK_MESSAGE(contains(text, part), part, " is not in ", text);
  }
}

}  // namespace

TEST_CASE("a run with a failed case writes a report that leads with the failure") {
  Program program;
  const Finished run =
      program.run(with(tiny_network, "sweep: {optimizer.learning_rate: [0.1, 1e30]}"));
  REQUIRE(run.statuses() == "ok diverged");
  const std::string page = read_if_present(run.folder / "report.html");
  CHECK(contains(run.out, "report.html"));
  CHECK(page.find("1 of 2 cases has no rate: 1 diverged.") < page.find("<nav>"));
  check_has(section(page, "failures"), {run.at(1).at("id")});
  CHECK(program.call({"report", run.folder.string(), "--html", "-"}).out == page);
}

TEST_CASE("an interrupted run writes a report") {
  Program program;
  Running running = program.start_run(tiny_network, setting({"measure.seconds=300"}));
  while (!std::filesystem::exists(running.folder / "results.json")) {
    REQUIRE(!running.child->poll());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  running.child->send(SIGINT);
  CHECK(running.wait().exit_code == 130);
  check_has(read_if_present(running.folder / "report.html"), {"1 unfinished", "--resume"});
}

TEST_CASE("bars and sweep curves are to scale, and a failed case leaves a gap") {
  const std::string page = view(results_of(
      {stored("net batch_size=1", 20, 1), stored("net batch_size=10", 80, 10),
       failed("net batch_size=100", "oom", "too large"), stored("net batch_size=1000", 40, 1000)}));
  // The longest interval, up to 84, fills the column.
  check_has(section(page, "rates"), {"width:23.8%", "width:95.2%", "left:90.5%;right:0%", "±5.0%"});
  // Three decades, with margins of a twentieth, and rates up to 100.
  check_has(section(page, "sweeps"), {R"(d="M45 800 45 800 348 200M955 600 955 600")"});
  check_has(page, {"best of 3: net batch_size=10"});
}

TEST_CASE("a long run's curves are thinned without losing a stall") {
  Json one = stored("net", 1);
  std::vector<double> times(10000, 0.002);
  times[4321] = 0.050;
  one["repeats"][0]["step_seconds"] = times;
  one["repeats"][0]["losses"] = std::vector<double>(10000, 2);
  one["repeats"][0]["evaluations"] = Json::parse(R"([{"step": 1, "seconds": 1, "accuracy": 0.5},
    {"step": 2, "seconds": 2, "accuracy": 0.75}])");
  const std::string page = view(results_of({one}));
  check_has(section(page, "steps"), {" 432 0 ", ">50<"});
  check_has(section(page, "learning"), {"in means of 34 steps", "accuracy ends at 0.7500"});
  CHECK(page.size() < 30000);
}

TEST_CASE("layers add up over their passes, and the roofline has both counts of FLOPs") {
  Json one = stored("net", 1);
  one["roof"] = {{"flops_per_second", 1e11}, {"bytes_per_second", 1e10}};
  one["layers"] = Json::parse(R"([
    {"name": "fc", "pass": "forward", "seconds": 0.01},
    {"name": "conv", "pass": "forward", "implementation": "fast", "seconds": 0.01,
     "flops": 2e9, "executed_flops": 5e8, "bytes": 1e7},
    {"name": "conv", "pass": "backward_data", "seconds": 0.02}])");
  const std::string page = view(results_of({one}));
  const std::string layers = section(page, "layers");
  check_has(layers, {"75.0%", "25.0%", "40.00 ms in all"});
  CHECK(layers.find(">conv<") < layers.find(">fc<"));
  check_has(section(page, "roofline"),
            {"50.00 GFLOP/s executed", "200.0 GFLOP/s nominal", "10.00 GB/s"});
}

TEST_CASE("extreme and absent numbers never reach a coordinate") {
  for (const double extreme : {1e29, 1e-29}) {
    Json one = stored("net batch_size=1", extreme);
    one["repeats"][0]["step_seconds"] = {0, extreme, extreme};
    one["repeats"][0]["losses"] = {nullptr, -1e308, 1e308, 5e-324, extreme, 0};
    one["peak_memory_bytes"]["host"] = extreme > 1 ? UINT64_MAX : 0;
    one["roof"] = {{"flops_per_second", extreme}, {"bytes_per_second", 1e-9}};
    one["layers"] = {
        {{"name", "a"}, {"pass", "update"}, {"seconds", 1}, {"flops", extreme}, {"bytes", 1}}};
    const std::string page = view(results_of({one, stored("net batch_size=2", extreme)}));
    for (const char* bad : {"nan%", "inf%", "-9223372036854775808"}) {
      CHECK(!contains(page, bad));
    }
  }
}

TEST_CASE("inference shows its latencies in every view, also from a file with no such metrics") {
  Json one = stored("a", 100);
  one["step_seconds"]["p99"] = 0.003;
  CHECK_FALSE(contains(view(results_of({one}), "--markdown"), "latency"));
  one["config"]["phase"] = "infer";
  CHECK(contains(view(results_of({one})), "latency: p50 2.000 ms, p99 3.000 ms"));
  one["metrics"] = {{"p50_latency", 0.002}, {"p99_latency", 0.003}};
  one["metrics_ci95"] = {{"p99_latency", {0.0027, 0.0033}}};
  CHECK(contains(section(view(results_of({one})), "rates"), R"("p99 latency">3.000 ms ±10.0%)"));
  CHECK(contains(view(results_of({one}), "--markdown"), "3.000 ms ±10.0%"));
  CHECK(contains(view(results_of({one}), "--csv"), ",metrics.p99_latency.ci95_low,"));
}

TEST_CASE("names stay text in every view") {
  const std::string name = "=cmd(\"<blink>\");@x | [a](b) & \x1b[31m\n# {}";
  Json one = stored(name + " batch_size=1", 1);
  one["config"]["model"]["type"] = name;
  one["config"][name] = name;
  one["metrics"][name] = -1.5;
  one["notes"] = {name};
  one["unmeasured"][name] = name;
  one["artifacts"][name] = name + ".png";
  one["repeats"][0]["evaluations"] = {{{"step", 1}, {"seconds", 1}, {name, 1}},
                                      {{"step", 2}, {"seconds", 2}, {name, 2}}};
  one["roof"] = {{"flops_per_second", 1}, {"bytes_per_second", 1}};
  one["layers"] = {{{"name", name},
                    {"pass", name},
                    {"implementation", name},
                    {"seconds", 1},
                    {"flops", 1},
                    {"bytes", 1}}};
  Json other = one;
  other["id"] = name + " batch_size=2";
  Json results = results_of({one, other, failed(name, "crashed", name)});
  results["name"] = results["started"] = results["environment"]["cpu"] = name;
  results["environment"]["libraries"][name] = name;

  const std::string page = view(results);
  const std::string markdown = view(results, "--markdown");
  const std::string csv = view(results, "--csv");
  check_has(page, {"<h1>=cmd(&quot;&lt;blink&gt;&quot;);@x | [a](b) &amp; \\x1b"});
  for (const char* raw : {"<blink", "cmd(\"", "\x1b"}) {
    CHECK(!contains(page, raw));
  }
  for (const char* raw : {"<blink", "[a](", "x | ", "\x1b", "\n# "}) {
    CHECK(!contains(markdown, raw));
  }
  check_has(csv, {R"(,"'=cmd(""<blink>"");'@x)", ",-1.5,"});
  for (const char* raw : {",=", ",\"=", ";@", "\x1b"}) {
    CHECK(!contains(csv, raw));
  }
  CHECK(occurrences(csv, "\n") == 4);
}

TEST_CASE("only PNG files inside the run's folder are embedded, each once") {
  Program program;
  const std::string signature = "\x89PNG\r\n\x1A\n";
  const auto outside = program.home.write("run-2/secret.png", signature + "secret");
  program.home.write("run/case/fit.png", signature + "!");
  program.home.write("run/text.png", "no picture");
  program.home.write("run/huge.png", signature + std::string(size_t{8} << 20U, ' '));
  std::filesystem::create_symlink(outside, program.home.path() / "run/link.png");
  std::filesystem::create_symlink("../run-2", program.home.path() / "run/door");
  Json one = stored("net", 1);
  one["artifacts"] = {{"a", "case/fit.png"}, {"b", "case/fit.png"},    {"c", "text.png"},
                      {"d", "link.png"},     {"e", "door/secret.png"}, {"f", "gone.png"},
                      {"g", "huge.png"}};
  const std::string page = view(program, results_of({one}), "--html");
  CHECK(occurrences(page, "<img") == 1);
  check_has(section(page, "pictures"),
            {"base64,iVBORw0KGgoh\"", "text.png is not", "link.png leads out",
             "door/secret.png leads out", "gone.png is missing", "huge.png is left out"});
  for (const std::string& path : {outside.string(), std::string("../run-2/secret.png")}) {
    one["artifacts"] = {{"fit", path}};
    program.home.write("run/results.json", results_of({one}).dump());
    CHECK(program.call({"report", "run", "--html", "page.html"}).exit_code == 2);
  }
}

TEST_CASE("several runs stand side by side, with what differs between their machines") {
  Program program;
  for (const auto& [folder, rate] : {std::pair{"old", 100.0}, {"new", 80.0}}) {
    Json results =
        results_of({stored("net", rate), stored("resized", rate, static_cast<int>(rate))});
    results["environment"] = {{"cpu", "chip"}, {"libraries", {{"blas", folder}}}};
    program.home.write(std::string(folder) + "/out/results.json", results.dump());
  }
  const Finished done = program.call({"report", "old/out", "new/out/", "--html", "a.html", "--csv",
                                      "a.csv", "--markdown", "a.md"});
  REQUIRE_MESSAGE(done.exit_code == 0, done.err);
  const auto file = [&](const char* name) { return read_if_present(program.home.path() / name); };
  check_has(file("a.html"), {"What differs</h3><dl><div><dt>blas<", "<small>new/out</small>"});
  check_has(file("a.csv"), {"run,id,status,verified,quick,repeats,samples_per_second,ci95_low,",
                            "\nnew/out,net,ok,true,false,1,80,76,84,0.002,"});
  check_has(file("a.md"), {"All 4 cases ran and were verified.", "| blas | old/out | old |",
                           "| net | new/out | ok, verified | 80.00 | ±5.0% | -20.0% |"});
  CHECK(occurrences(file("a.md"), "-20.0%") == 1);
  CHECK(program.call({"report", "old/out", "new/out"}).out == file("a.md"));
}

TEST_CASE("report refuses before it writes anything") {
  Program program;
  const std::string results = results_of({stored("net", 1)}).dump();
  program.home.write("run/results.json", results);
  program.home.write("cut/results.json", results.substr(0, 40));
  for (const auto& [words, cause] : std::vector<std::pair<Words, std::string>>{
           {{"run", "cut"}, "cut/results.json"},
           {{"run", "absent"}, "absent"},
           {{"run", "--html", "run/results.json"}, "overwrite"},
           {{"run", "--html", "cut/results.json"}, "overwrite"},
           {{"run", "--html", "absent/a.html"}, "cannot be written"},
           {{"run", "--html", "run"}, "not a folder"},
           {{"run", "--html", "./a.csv"}, "two views"},
           {{}, "DIR"}}) {
    Words arguments{"report", "--csv", "a.csv"};
    arguments.insert(arguments.end(), words.begin(), words.end());
    const Finished refused = program.call(arguments);
    CHECK(refused.exit_code == 2);
    check_has(refused.err, {cause});
    CHECK(!std::filesystem::exists(program.home.path() / "a.csv"));
  }
}

TEST_CASE("every view marks a case that was disturbed or not verified") {
  Json one = stored("net", 1);
  one["verified"] = nullptr;
  one["verification"]["unchecked"] = {"the optimizer"};
  one["notes"] = {"other processes took up to 50% of the cores"};
  const Json results = results_of({one});
  const std::string page = view(results);
  check_has(section(page, "rates"), {">not verified<", ">disturbed<"});
  check_has(section(page, "notes"), {"not checked: the optimizer", "other processes"});
  check_has(view(results, "--markdown"),
            {"ok, not verified, disturbed", "not checked: the optimizer", "other processes"});
  check_has(
      view(results, "--csv"),
      {",disturbances,unchecked,", ",other processes took up to 50% of the cores,the optimizer,"});
  Program program;
  program.home.write("run/results.json", results.dump());
  for (const char* format : {"npy", "dlbench", "tcnn"}) {
    check_has(program.call({"export", "run", "--format", format}).err,
              {"was disturbed: other processes", "not verified: the optimizer"});
  }
}

TEST_CASE("a view replaces its own earlier file and no other") {
  Program program;
  program.home.write("old/results.json", results_of({stored("net", 1)}).dump());
  Json later = stored("net", 2);
  later["step_seconds"]["mean"] = 0.001;
  program.home.write("new/results.json", results_of({later}).dump());
  const std::filesystem::path file = program.home.path() / "view";
  std::filesystem::create_symlink("view", program.home.path() / "link");
  for (const Words& command : std::vector<Words>{{"report", "--html"},
                                                 {"report", "--csv"},
                                                 {"report", "--markdown"},
                                                 {"export", "--format", "dlbench", "--to"},
                                                 {"export", "--format", "tcnn", "--to"},
                                                 {"compare", "old", "--json"},
                                                 {"compare", "old", "--junit"},
                                                 {"compare", "old", "--markdown"}}) {
    INFO(command.front(), " ", command[1], " ", command.back());
    const auto refuses = [&](const char* target, const char* run) {
      Words words = command;
      words.insert(words.end(), {target, run});
      return program.call(words).exit_code == 2;
    };
    for (const char* mine :
         {"# Notes\n", "<!DOCTYPE html>\n<title>x</title>", "{\n  \"a\": 1\n}\n"}) {
      program.home.write("view", mine);
      CHECK(refuses("view", "old"));
      CHECK(refuses("link", "old"));
      CHECK(read_if_present(file) == mine);
    }
    program.home.write("view", "");
    CHECK_FALSE(refuses("view", "old"));
    const std::string first = read_if_present(file);
    CHECK_FALSE(refuses("link", "new"));
    CHECK(read_if_present(file) != first);
  }
  program.home.write("view", read_if_present(file) + "A remark of mine.\n");
  CHECK(program.call({"report", "old", "--markdown", "view"}).exit_code == 2);

  const Words npy{"export", "old", "--format", "npy"};
  CHECK(program.call(npy).exit_code == 0);
  CHECK(program.call(npy).exit_code == 0);
  program.home.write("old/net.npy", read_if_present(program.home.path() / "old/net.npy") + "more");
  CHECK(program.call(npy).exit_code == 2);
}

TEST_CASE("a run is refused where its view would replace a file of the user's") {
  Program program;
  program.home.write("tiny.yaml", tiny_network);
  for (const auto& [command, name] : {std::pair{"run", "report.html"},
                                      {"ab", "b/report.html"},
                                      {"profile", "profile.json"},
                                      {"diagnose", "diagnosis.json"}}) {
    const auto file = program.home.write(std::string(command) + "/" + name, "mine");
    const Finished refused = program.call({command, "tiny.yaml", "--out", command});
    CHECK(refused.exit_code == 2);
    check_has(refused.err, {name, "overwrite"});
    CHECK(read_if_present(file) == "mine");
  }
}

// AddressSanitizer cannot start with so little address space.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("a command that runs out of memory says so") {
  Program program;
  std::string numbers = "[";
  for (int i = 0; i < 5'000'000; ++i) {
    numbers += "1,";
  }
  program.home.write("run/results.json", numbers + "1]");
  program.shell_setup = "ulimit -v 100000";
  for (const Words& words : std::vector<Words>{
           {"report", "run"}, {"compare", "run", "run"}, {"export", "run", "--format", "npy"}}) {
    const Finished done = program.call(words);
    CHECK(done.exit_code == 3);
    check_has(done.err, {"out of memory"});
  }
}
#endif
