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

}  // namespace
}  // namespace testing
