#include <doctest/doctest.h>

#include <csignal>

#include "tests/cli/diary.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;

// A sweep of nine repeats, with a plugin file of its own. The fifth worker in the diary hangs.
struct Sweep {
  Sweep() {
    program.home.write("mine/faulty.so",
                       read_if_present(test_plugin_folder("faulty") + "/faulty.so"));
    program.home.write("sweep.yaml", R"(
model: {type: faulty, fault: hang, spare: 4, diary: diary}
device: reference
threads: 1
measure: {repeats: 3, warmup_steps: 0, steps: 2}
sweep: {batch_size: [1, 2, 3]}
)");
  }

  Running start(Words arguments) {
    arguments.insert(arguments.begin(),
                     {"run", "sweep.yaml", "--out", out, "--plugin-dir", "mine"});
    Running running = program.start_call(arguments);
    running.folder = out;
    return running;
  }

  Finished kill_midway(const Words& arguments = {}) {
    Running running = start(arguments);
    REQUIRE(eventually([&] { return read_diary(program).size() == 5; }));
    running.child->send(SIGKILL);
    Finished run = running.wait();
    CHECK(run.exit_code == 128 + SIGKILL);
    CHECK(eventually([&] { return is_gone(read_diary(program).back().first); }));
    return run;
  }

  // The batch size of each worker since the last call.
  std::string take_diary() {
    std::string batches;
    for (const auto& [process, batch] : read_diary(program)) {
      batches += std::to_string(batch);
    }
    program.home.write("diary", "");
    return batches;
  }

  Finished resume(Words arguments = {}) {
    arguments.emplace_back("--resume");
    return start(arguments).wait();
  }

  [[nodiscard]] std::map<fs::path, std::string> files() const {
    std::map<fs::path, std::string> all;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(out)) {
      all[entry.path()] = entry.is_directory() ? "" : read_if_present(entry.path());
    }
    return all;
  }

  void check_refused(const Words& arguments, const std::string& part) {
    const auto before = files();
    const Finished run = resume(arguments);
    CHECK(run.exit_code == 2);
    CHECK_MESSAGE(contains(run.err, part), run.err);
    CHECK((files() == before));
  }

  Program program;
  fs::path out = program.home.path() / "out";
};

void check_kept(const Finished& before, const Finished& after) {
  CHECK(after.results.at("started") == before.results.at("started"));
  for (size_t index = 0; index < before.results.at("cases").size(); ++index) {
    const Json& kept = before.at(index).at("repeats");
    for (size_t i = 0; i < kept.size(); ++i) {
      CHECK(after.at(index).at("repeats").at(i) == kept.at(i));
    }
  }
}

TEST_CASE("a sweep that is killed twice resumes with no finished repeat lost or run again") {
  Sweep sweep;
  const Finished first = sweep.kill_midway();
  CHECK(sweep.take_diary() == "12312");
  CHECK(first.at(0).at("repeats").size() == 2);
  // The rounds go on from the worker that was under way.
  const Finished second = sweep.kill_midway({"--resume"});
  CHECK(sweep.take_diary() == "23123");
  const Finished last = sweep.resume();
  CHECK(sweep.take_diary() == "3");

  REQUIRE_MESSAGE(last.exit_code == 0, last.err);
  CHECK(last.statuses() == "ok ok ok");
  for (size_t index = 0; index < 3; ++index) {
    CHECK(last.at(index).at("repeats").size() == 3);
  }
  check_kept(first, last);
  check_kept(second, last);
  CHECK(contains(last.results.at("notes").dump(), "with 8 repeats from before"));

  const Finished again = sweep.resume();
  CHECK(again.exit_code == 0);
  CHECK(again.results == last.results);
  CHECK(sweep.take_diary().empty());
}

TEST_CASE("resuming is refused with what differs and the folder is left as it was") {
  Sweep sweep;
  sweep.kill_midway();
  sweep.check_refused(setting({"measure.steps=5"}),
                      "measure.steps was 2 and is now 5 ('faulty batch_size=1' and 2 more)");
  sweep.check_refused({"--only", "batch_size=1"}, "has lost a case ('faulty batch_size=2' and 1");
  sweep.check_refused(setting({"sweep.batch_size=[1, 2, 3, 4]"}), "has gained a case");
  sweep.check_refused(setting({"sweep.batch_size=[3, 2, 1]"}), "in another order");
  sweep.check_refused({"--dry-run"}, "either --resume or --dry-run");
  CHECK(contains(sweep.start({}).wait().err, "complete that run with --resume"));
  CHECK(contains(sweep.program.call({"run", "sweep.yaml", "--resume"}).err, "needs --out"));

  sweep.program.environment["OMP_PROC_BIND"] = "close";
  sweep.check_refused({}, "OMP_PROC_BIND was absent and is now close");
  sweep.program.environment.erase("OMP_PROC_BIND");
  std::ofstream(sweep.program.home.path() / "mine/faulty.so", std::ios::app) << "more";
  sweep.check_refused({}, "the SHA-256 of the plugin faulty.so was");
}

TEST_CASE("a journal that is damaged or falls short of the results is refused by name") {
  Sweep sweep;
  REQUIRE(sweep.start(setting({"measure.repeats=1"})).wait().exit_code == 0);
  const auto check_edit = [&](const std::string& name, const std::string& from,
                              const std::string& to, const std::string& part) {
    const std::string whole = read_if_present(sweep.out / name);
    sweep.program.home.write("out/" + name,
                             std::string(whole).replace(whole.find(from), from.size(), to));
    sweep.check_refused(setting({"measure.repeats=1"}), part);
    sweep.program.home.write("out/" + name, whole);
  };
  check_edit("resume/2.jsonl", "\"steps\":2", "\"steps\":3", "2.jsonl is damaged");
  check_edit("resume/2.jsonl", "\"index\":1", "\"index\":3", "2.jsonl is damaged");
  check_edit("resume/run.json", "\"folders\":[\"", "\"folders\":[\"../", "run.json is damaged");
  check_edit("resume/run.json", "\"format\":2", "\"format\":3", "in format 3");
  check_edit("results.json", "\"format\": 1", "\"format\": 2", "results.json");
  fs::rename(sweep.out / "resume/1.jsonl", sweep.out / "aside");
  sweep.check_refused({}, "1.jsonl is missing");
  fs::rename(sweep.out / "aside", sweep.out / "resume/1.jsonl");
  fs::remove(sweep.out / "resume/3.jsonl");
  sweep.check_refused({}, "has no record of");
  fs::remove_all(sweep.out / "resume");
  sweep.check_refused({}, "has no record of");
}

TEST_CASE("a failure stands but a worker that was stopped from outside runs again") {
  Sweep sweep;
  const Words hanging = setting(
      {"batch_size=1", "model.spare=0", "sweep.model.fault=[abort, hang]", "measure.repeats=1"});
  const auto stop_worker = [&](size_t number) {
    Words arguments = hanging;
    arguments.emplace_back("--resume");
    Running running = sweep.start(arguments);
    REQUIRE(eventually([&] { return read_diary(sweep.program).size() == number; }));
    CHECK(contains(sweep.resume(hanging).err, "another run is writing"));
    kill(read_diary(sweep.program).back().first, SIGKILL);
    return running.wait();
  };
  const Finished first = stop_worker(2);
  CHECK(contains(first.err, "holds no results yet"));
  const fs::path log = sweep.program.home.write("out/faulty-model.fault-hang/repeat-1.log", "said");
  const Finished second = stop_worker(3);
  CHECK(second.exit_code == 3);
  CHECK(second.statuses() == "crashed crashed");
  CHECK(second.at(0) == first.at(0));
  CHECK(read_if_present(log.parent_path() / "repeat-1.stopped-1.log") == "said");
}

TEST_CASE("a resumed case keeps its tuning and its artifacts") {
  Program program;
  program.environment["TEST_PRETEND_DEVICES"] = "1";
  Words arguments = with_test_plugin("pretend", {"device=pretend", "measure.repeats=2",
                                                 "measure.cooldown_seconds=0.3", "trace=true"});
  Running running = program.start_run(tiny_network, arguments);
  REQUIRE(eventually([&] { return contains(read_if_present(running.err), "repeat 1/2"); }));
  running.child->send(SIGINT);
  const Finished first = running.wait();
  const std::string choices = read_if_present(first.folder / "fcn/choices.json");

  arguments.insert(arguments.begin(), {"run", "experiment-1.yaml", "--out", "out-1", "--resume"});
  for (int call = 0; call < 2; ++call) {
    running = program.start_call(arguments);
    running.folder = first.folder;
    const Finished run = running.wait();
    REQUIRE_MESSAGE(run.exit_code == 0, run.err);
    CHECK_FALSE(contains(run.err, "tuned in"));
    CHECK_FALSE((call == 1 && contains(run.err, "traced")));
    CHECK(run.at(0).at("artifacts") ==
          Json{{"choices", "fcn/choices.json"}, {"trace", "fcn/trace.json"}});
    for (const Json& repeat : run.at(0).at("repeats")) {
      CHECK(contains(choices, repeat.at("properties").at("tuned_by").dump()));
    }
  }
}

}  // namespace
}  // namespace testing
