#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "tests/support/program.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;

struct Takers {
  Takers() { program.environment["HF_HUB_CACHE"] = home / "hub"; }

  Finished call(const std::string& command, const std::string& operand, const Words& more = {}) {
    Words words{command, operand, "--plugin-dir", TAKING_DIR};
    for (const char* setting : {"device=reference", "threads=1", "measure.repeats=1",
                                "measure.steps=2", "measure.warmup_steps=0"}) {
      words.insert(words.end(), {"--set", setting});
    }
    words.insert(words.end(), more.begin(), more.end());
    return program.call(words);
  }
  // Returns the results.
  Json run(const std::string& operand, Words more = {}) {
    const std::string out = "out-" + std::to_string(++runs);
    more.insert(more.end(), {"--out", out});
    const Finished finished = call("run", operand, more);
    CAPTURE(finished.err);
    CAPTURE(finished.out);
    REQUIRE(finished.exit_code == 0);
    return Json::parse(plugbench::read_file(home / out / "results.json"));
  }
  std::string refusal(const std::string& operand, const Words& more = {}) {
    const Finished finished = call("run", operand, more);
    CAPTURE(finished.err);
    CHECK(finished.exit_code == 2);
    return finished.err;
  }
  void cache_model(const std::string& commit, const std::string& weights) {
    program.home.write("hub/models--me--tiny/snapshots/" + commit + "/weights", weights);
    program.home.write("hub/models--me--tiny/refs/main", commit);
  }

  Program program;
  fs::path home = fs::canonical(program.home.path());
  int runs = 0;
};

TEST_CASE_FIXTURE(Takers, "a model's folder stands for an experiment whatever its name holds") {
  const std::string name = "[a, b]: ${HOME} #'{";
  program.home.write(name + "/takers", "first: {phase: infer, batch_size: 3, model: {depth: 2}}");
  const Json results = run(name + "/", {"--set", "batch_size=5"});
  const Json& config = results["cases"][0]["config"];
  CHECK(results["name"] == name);
  CHECK(config["model"] == Json{{"type", "first"}, {"source", home / name}, {"depth", 2}});
  CHECK(config["phase"] == "infer");
  CHECK(config["batch_size"] == 5);
  CHECK(contains(results.dump(), "the worker got " + (home / name).string()));
  CHECK(
      call("run", "./" + name, {"--set", "batch_size=5", "--resume", "--out", "out-1"}).exit_code ==
      0);
}

TEST_CASE_FIXTURE(Takers, "a plugin that prints its variables cannot give the hub's token away") {
  program.home.write("it/takers", "first: {}\nsecond: crash");
  program.environment["HF_TOKEN"] = "hf_notForOthers";
  program.environment["HUGGING_FACE_HUB_TOKEN"] = "hf_notForOthers";
  program.environment["TAKERS_WORD"] = "forAllToSee";
  CHECK(contains(run("it")["notes"].dump(), "forAllToSee"));
  std::string logs;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(home / "out-1")) {
    const std::string text = plugbench::read_if_present(entry.path());
    CHECK_FALSE(contains(text, "hf_notForOthers"));
    logs += entry.path().extension() == ".log" ? text : "";
  }
  CHECK(contains(logs, "forAllToSee"));
}

TEST_CASE_FIXTURE(Takers, "every command that runs an experiment takes a model's file") {
  program.home.write("net.v2.bin", "\x04\xff\nsecond: {batch_size: 3}");
  const Json results = run("net.v2.bin", {"--quick"});
  CHECK(results["name"] == "net.v2");
  CHECK(results["cases"][0]["config"]["model"]["type"] == "second");
  CHECK(contains(call("run", "net.v2.bin", {"--dry-run"}).out, "second"));
  for (const char* command : {"profile", "diagnose", "ab"}) {
    CHECK(contains(call(command, "net.v2.bin", {"--only", "id=none"}).err, "have 'second'"));
  }
}

TEST_CASE_FIXTURE(Takers, "a path that no model takes or that two take is explained") {
  for (const auto& [lines, phrase] : std::vector<std::pair<std::string, std::string>>{
           {"", "it is a folder that no model takes"},
           {"first: {}\nsecond: {}", "both model 'first' and model 'second'"},
           {"first: fail", "model 'first': its weights are missing"},
           {"second: crash", "model 'second' could not be asked: the process"},
           {"first: {batch_szie: 3}", "the keys that model 'first' gives: unknown key"}}) {
    program.home.write("it/takers", lines);
    CHECK(contains(refusal("it"), phrase));
  }
  program.home.write("other.bin", "\x04");
  CHECK(contains(refusal("other.bin"), "is this the right file?"));
  CHECK(contains(refusal("you/tiny"), "plugbench: you/tiny: "));
  CHECK(contains(refusal("you/quickstart"), "`plugbench fetch you/quickstart`"));

  program.home.write("it/takers", "first: {}\nsecond: crash");
  CHECK(contains(run("it")["notes"].dump(), "model 'second' could not be asked"));
  program.home.write("it/takers", "first: hang");
  program.environment["PLUGBENCH_PROBE_SECONDS"] = "0.5";
  CHECK(contains(refusal("it"), "model 'first' could not be asked: it did not answer in time"));

  program.home.write("large.bin", "first: hang\n" + std::string(2 << 20, '\x04'));
  const std::string message = refusal("large.bin");
  CHECK(contains(message, "a model that might take it gave no answer"));
  CHECK_FALSE(contains(message, "1 MiB"));
}

TEST_CASE_FIXTURE(Takers, "no model is asked about an experiment file or in spite of a pin") {
  for (const auto& [name, text] : std::vector<std::pair<std::string, std::string>>{
           {"a.yaml", "first: {}"}, {"b.txt", "first: {}\nmodel: fcn5"}}) {
    program.home.write(name, text);
    CHECK(contains(refusal(name), name + ":1: unknown key 'first'"));
  }
  program.home.write("it/takers", "first: crash");
  CHECK(contains(refusal("it", {"--set", "model.sha256=" + std::string(64, '0')}),
                 "nothing was loaded"));
}

TEST_CASE_FIXTURE(Takers,
                  "a name reaches the model as written and a resumed run watches its files") {
  cache_model(std::string(40, 'a'), "old");
  const Json results = run("me/tiny");
  CHECK(results["name"] == "tiny");
  CHECK(results["cases"][0]["config"]["model"]["source"] == "me/tiny");
  CHECK(contains(results.dump(), "the worker got me/tiny"));
  CHECK(call("run", "me/tiny", {"--resume", "--out", "out-1"}).exit_code == 0);
  cache_model(std::string(40, 'b'), "new");
  CHECK(contains(refusal("me/tiny", {"--resume", "--out", "out-1"}), "(model.source) has changed"));
  CHECK(contains(program.call({"describe", "first", "--plugin-dir", TAKING_DIR}).out,
                 "path or name"));
}

TEST_CASE_FIXTURE(Takers, "only what is written as a name and does not exist stays a name") {
  program.home.write("sub/me/here/weights", "");
  program.home.write("sub/all.yaml", R"(
model: first
sweep: {model.source: [me/x@v1, me/here, ./x, ../x, ~/y, /absent/x, "${PART}/x", me/z/]}
)");
  program.environment["PART"] = "part";
  const Json results = run("sub/all.yaml");
  Words sources;
  for (const Json& one : results["cases"]) {
    sources.push_back(one["config"]["model"]["source"]);
  }
  CHECK(sources == Words{"me/x@v1", home / "sub/me/here", home / "sub/x", home / "x",
                         program.home.path() / "y", "/absent/x", home / "sub/${PART}/x",
                         home / "sub/me/z/"});
}

TEST_CASE_FIXTURE(Takers,
                  "a file's defaults yield to all that the user wrote, and are asked once") {
  program.home.write("a.bin", "defaults: {batch_size: 7, phase: infer}");
  program.home.write("b.bin", "");
  program.home.write("bad.bin", "defaults: fail\ndescribe: fail");
  program.home.write("all.yaml", R"(
model: first
cases: [{label: plain}, {label: own, batch_size: 2}]
sweep: {model.source: [a.bin, b.bin, bad.bin]}
)");
  CHECK(call("run", "all.yaml", {"--out", "out"}).exit_code == 3);
  CHECK(plugbench::read_file(home / "asked.txt") == "a.bin b.bin bad.bin ");
  const Json results = Json::parse(plugbench::read_file(home / "out/results.json"));
  std::string found;
  for (const Json& one : results["cases"]) {
    found += one["status"] == "ok"
                 ? one["config"]["batch_size"].dump() + one["config"]["phase"].dump()
                 : one["error"].dump();
  }
  const std::string failure = R"("model 'first': its weights are missing")";
  CHECK(found == R"(7"infer"32"train")" + failure + R"(2"infer"2"train")" + failure);

  program.home.write("one.yaml", "model: {type: first, source: b.bin}");
  CHECK(run("one.yaml", {"--set", "model.source=a.bin"})["cases"][0]["config"]["batch_size"] == 7);
  program.home.write("b.bin", "defaults: crash");
  CHECK(contains(run("one.yaml")["notes"].dump(), "file are not applied: model 'first' could not"));
  program.home.write("b.bin", "defaults: {precision: bf16}");
  CHECK(contains(refusal("one.yaml"), "a model cannot set 'precision'"));
}

TEST_CASE_FIXTURE(Takers, "a file that goes with the model's counts as part of it") {
  program.home.write("sub/net.bin", "\x04\nfirst: {}\ncompanion: net.data");
  const auto fingerprint = [&](const std::string& weights) {
    program.home.write("sub/net.data", weights);
    return run("sub/net.bin")["cases"][0]["data"]["fingerprints"].at("model.source");
  };
  const Json old = fingerprint("old");
  CHECK(call("run", "sub/net.bin", {"--resume", "--out", "out-1"}).exit_code == 0);
  CHECK(fingerprint("new") != old);
  CHECK(contains(refusal("sub/net.bin", {"--resume", "--out", "out-1"}),
                 "(model.source) has changed, or a file that goes with it has"));
}

TEST_CASE_FIXTURE(Takers, "describe shows what a file holds as plain text, and then its plan") {
  const std::string start = "\x04\nfirst: {phase: infer}\ndefaults: {batch_size: 7}\n";
  program.home.write("net.bin", start + "row: \x1b[2J\xff " + std::string(100'000, 'w'));
  const Finished shown = call("describe", "net.bin", {"--out", "out"});
  CHECK(shown.exit_code == 0);
  for (const char* part :
       {"read by model 'first'", "Facts\n", R"(\x1b[2J\xff)", "w...", "input [7, 6]"}) {
    CHECK_MESSAGE(contains(shown.out, part), shown.out);
  }
  CHECK(shown.out.size() < 1000);
  const Json plan = Json::parse(plugbench::read_file(home / "out/description.json"))["plan"];
  CHECK(plan["parameters"] == 6 * 3 + 3);
  CHECK(plan["flops_per_sample"] == 2 * 6 * 3);
  CHECK(contains(call("describe", "net.bin", {"--set", "batch_size=2"}).out, "input [2, 6]"));

  for (const auto& [line, reason] : std::map<std::string, std::string>{
           {"objection: it has a Frobnicate", "It cannot run: it has a Frobnicate"},
           {"describe: fail", "It cannot run: model 'first': its weights are missing"}}) {
    program.home.write("net.bin", start + line);
    const Finished refused = call("describe", "net.bin");
    CHECK(refused.exit_code == 3);
    CHECK(contains(refused.out, "Facts"));
    CHECK(contains(refused.out, reason));
  }
  program.home.write("it/takers", "second: {}");
  CHECK(contains(call("describe", "it").out, "Planned: train on reference"));
}

TEST_CASE_FIXTURE(Takers, "describe takes a word for a component unless a model takes that path") {
  const auto describe = [&](const std::string& name) {
    const Finished finished = program.call({"describe", name, "--plugin-dir", TAKING_DIR});
    return finished.out + finished.err;
  };
  program.home.write("sgd/results.json", "");
  CHECK(contains(describe("sgd"), "optimizer 'sgd'"));
  program.home.write("sgd/takers", "second: {}");
  CHECK(contains(describe("sgd"), "read by model 'second'"));
  CHECK(contains(describe("frist"), "did you mean 'first'?"));
  CHECK(contains(describe("./absent.bin"), "no such file"));
  program.home.write("a.yaml", "model: first");
  CHECK(contains(describe("a.yaml"), "--dry-run"));
  CHECK(contains(call("describe", "first").err, "'first' is a component"));
}

}  // namespace
}  // namespace testing
