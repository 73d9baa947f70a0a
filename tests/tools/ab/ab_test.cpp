#include <doctest/doctest.h>

#include "core/tools/ab/interleave.hpp"
#include "tests/cli/diary.hpp"
#include "tests/cli/experiments.hpp"
#include "tests/tools/terminal_text.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;

// NOLINTNEXTLINE(bugprone-exception-escape): the destructor of a JSON value may allocate
struct Both {
  Finished call;
  Json a;
  Json b;

  [[nodiscard]] std::string said() const { return call.out + call.err; }
};

Both ab(Program& program, const std::string& experiment, Words arguments, const Words& b = {}) {
  const fs::path out = program.home.path() / "out";
  fs::remove_all(out);
  arguments.insert(arguments.begin(), {"ab", program.home.write("ab.yaml", experiment), "--out",
                                       out, "--allow", "inconclusive", "--max-seconds", "0"});
  arguments.insert(arguments.end(), b.begin(), b.end());
  const auto read = [&](const char* side) {
    return Json::parse(read_if_present(out / side / "results.json"), nullptr, false);
  };
  return {program.call(arguments), read("a"), read("b")};
}

const Json& first_case(const Json& results) {
  return results.at("cases").at(0);
}

const Json& property(const Json& results, const char* name) {
  return first_case(results).at("repeats").at(0).at("properties").at(name);
}

TEST_CASE("A and B take turns at going first and their ids match where B changes a swept key") {
  Program program;
  const Both run =
      ab(program, with(faulty_model, "sweep: {batch_size: [1, 2], seed: [7]}"),
         with_test_plugin("faulty", {"model.diary=diary", "measure.repeats=2"}), {"--b", "seed=8"});
  REQUIRE_MESSAGE(run.call.exit_code <= 1, run.said());
  std::string order;
  std::istringstream lines(run.call.err);
  for (std::string line; std::getline(lines, line);) {
    order += contains(line, ", repeat ") ? line.substr(0, 1) : "";
  }
  CHECK(order == "ABBABAAB");
  std::string batches;
  for (const auto& [process, batch] : read_diary(program)) {
    batches += std::to_string(batch);
  }
  CHECK(batches == "11221122");
  CHECK(first_case(run.b).at("id") == first_case(run.a).at("id"));
  CHECK(first_case(run.a).at("config").at("seed") == 7);
  CHECK(first_case(run.b).at("config").at("seed") == 8);
  CHECK(fs::exists(program.home.path() / "out/b/report.html"));

  const Finished again =
      program.call({"ab", "ab.yaml", "--out", "out", "--plugin-dir", test_plugin_folder("faulty")});
  CHECK(again.exit_code == 2);
  CHECK(contains(again.err, "already holds results"));
}

TEST_CASE("a B that sleeps in every step exits 1 and a B that fails exits 3") {
  Program program;
  const Words faulty = with_test_plugin("faulty", {"measure.repeats=5", "measure.steps=2"});
  const Both slow =
      ab(program, faulty_model, faulty, {"--b", "dataset.fault=slow", "--json", "c.json"});
  const Json one = first_case(Json::parse(read_if_present(program.home.path() / "c.json")));
  CHECK_MESSAGE(one.at("change") > 0.03, slow.said());
  // On a busy machine five rounds may not show it.
  const bool is_shown = one.at("rounds_used") == 5 && one.at("interval").at(0) > 0.03;
  CHECK(one.at("verdict") == (is_shown ? "slower" : "inconclusive"));
  CHECK(slow.call.exit_code == (is_shown ? 1 : 0));
  const Both broken = ab(program, faulty_model, faulty, {"--b", "dataset.fault=throw"});
  CHECK_MESSAGE(broken.call.exit_code == 3, broken.said());
  CHECK(first_case(broken.a).at("status") == "ok");
}

TEST_CASE("both sides have one tuning unless B could change what is fastest") {
  Program program;
  program.environment["TEST_PRETEND_DEVICES"] = "1";
  const Words pretend = with_test_plugin("pretend", {"device=pretend", "measure.repeats=2"});
  const Both same = ab(program, tiny_network, pretend);
  CHECK(property(same.a, "tuned_by") == property(same.b, "tuned_by"));
  CHECK(first_case(same.b).at("artifacts").at("choices") == "fcn/choices.json");
  CHECK_MESSAGE(contains(same.call.out, "smallest change"), same.said());
  const Both loaded = ab(program, tiny_network, pretend, {"--b", "pipeline.mode=direct"});
  CHECK(property(loaded.a, "tuned_by") == property(loaded.b, "tuned_by"));
  CHECK_MESSAGE(loaded.call.exit_code <= 1, loaded.said());
  CHECK_FALSE(contains(loaded.call.out, "smallest change"));
  for (const Words& b : {Words{"--b", "threads=2"}, Words{"--b-env", "OMP_PROC_BIND=close"}}) {
    const Both other = ab(program, tiny_network, pretend, b);
    CHECK(property(other.a, "tuned_by") != property(other.b, "tuned_by"));
    CHECK(contains(other.b.at("notes").dump(), "never agreed on 1 kernel"));
  }
}

TEST_CASE("two sides take the same kernel unless they disagree in both of their tunings") {
  using plugbench::Properties;
  Properties a{{"same", "x"}, {"a wavers", "x"}, {"b wavers", "x"}, {"firm", "x"}, {"own", "x"}};
  Properties b{{"same", "x"}, {"a wavers", "y"}, {"b wavers", "y"}, {"firm", "y"}};
  const Properties a_again{{"same", "y"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "z"}};
  const Properties b_again{{"same", "y"}, {"a wavers", "y"}, {"b wavers", "x"}};
  CHECK(plugbench::reconcile_tunings(a, a_again, b, b_again) == 1);
  CHECK(a == Properties{
                 {"same", "x"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "x"}, {"own", "x"}});
  CHECK(b == Properties{{"same", "x"}, {"a wavers", "y"}, {"b wavers", "x"}, {"firm", "y"}});
}

TEST_CASE("what ab prints fits 80 columns, apart from the paths of its files") {
  Program program;
  const Both run = ab(program, with(tiny_network, "sweep: {batch_size: [2, 4]}"),
                      setting({"measure.repeats=2"}));
  REQUIRE_MESSAGE(run.call.exit_code <= 1, run.said());
  for (const std::string& line : plugbench::split(run.call.out, "\n")) {
    if (!line.starts_with("Results: ") && !line.starts_with("Report: ")) {
      CHECK_MESSAGE(widest_line(line) <= 80, line);
    }
  }
}

TEST_CASE("B's variables reach its workers and none of A's") {
  Program program;
  const Both run =
      ab(program, faulty_model, with_test_plugin("faulty"), {"--b-env", "OMP_WAIT_POLICY=a=b"});
  CHECK(property(run.a, "wait_policy") == "unset");
  CHECK(property(run.b, "wait_policy") == "a=b");
  CHECK(run.b.at("environment").at("variables").at("OMP_WAIT_POLICY") == "a=b");
  CHECK_FALSE(run.a.at("environment").at("variables").contains("OMP_WAIT_POLICY"));
}

TEST_CASE("the value of a variable that is not known to change speed is in no output") {
  Program program;
  const std::string secret = "tensor is upside";  // which the dataset throws
  const Both run = ab(program, faulty_model, with_test_plugin("faulty"),
                      {"--b-env", "TOKEN=" + secret, "--b", "dataset.fault=throw", "--json",
                       "out/c.json", "--junit", "out/c.xml", "--markdown", "out/c.md"});
  REQUIRE_MESSAGE(run.call.exit_code == 3, run.said());
  CHECK(contains(first_case(run.b).at("error"), "the ${TOKEN} down"));
  CHECK(contains(run.call.out, "variables.TOKEN"));
  CHECK_FALSE(contains(run.said(), secret));
  for (const auto& entry : fs::recursive_directory_iterator(program.home.path())) {
    CHECK_MESSAGE(!contains(read_if_present(entry.path()), secret), entry.path());
  }
  CHECK_FALSE(contains(ab(program, tiny_network, {"--b-env", secret}).said(), secret));
}

TEST_CASE("B's library path decides what its probes and its workers load") {
  Program program;
  const fs::path other = fs::canonical(program.home.path()) / "other";
  const auto run = [&] {
    return ab(program, tiny_network, setting({"device=cpu"}),
              {"--b-env", "LD_LIBRARY_PATH=" + other.string()});
  };
  program.home.write("other/libgomp.so.1", "this is no library");
  const Both broken = run();
  CHECK(broken.call.exit_code == 3);
  CHECK(contains(first_case(broken.b).at("error"), "other/libgomp.so.1"));
  CHECK(first_case(broken.b).at("status") == "failed");

  for (const std::string library : first_case(broken.a).at("loaded_libraries")) {
    if (contains(library, "libgomp")) {
      program.home.write("other/libgomp.so.1", read_if_present(library) + "another build");
    }
  }
  const Both sound = run();
  CHECK_MESSAGE(sound.call.exit_code == 0, sound.said());
  CHECK(contains(first_case(sound.b).at("loaded_libraries").dump(), other));
  CHECK_FALSE(contains(first_case(sound.a).at("loaded_libraries").dump(), other));

  fs::rename(other / "libgomp.so.1", other / "libunused.so.1");
  const Both idle = ab(program, tiny_network, setting({"device=cpu", "measure.repeats=3"}),
                       {"--b-env", "LD_LIBRARY_PATH=" + other.string()});
  CHECK(idle.call.exit_code == 2);
  CHECK_MESSAGE(contains(idle.call.err, "the same libraries"), idle.said());
  CHECK(first_case(idle.b).at("repeats").size() == 1);
}

TEST_CASE("B's plugin folder outranks the one that both sides have") {
  Program program;
  program.home.write("new/faulty.so",
                     read_if_present(test_plugin_folder("faulty") + "/faulty.so") + "more");
  const Both run = ab(program, faulty_model, with_test_plugin("faulty"), {"--b-plugin-dir", "new"});
  CHECK_MESSAGE(run.call.exit_code == 0, run.said());
  CHECK(contains(run.b.at("environment").at("plugins").dump(), "/new/faulty.so"));
  CHECK_FALSE(contains(run.a.dump(), "/new/faulty.so"));
}

TEST_CASE("a B that would not differ as asked, or could not be judged, is refused before the run") {
  Program program;
  const std::string home = program.home.path().string();
  program.environment["SHARED"] = "1";
  program.home.write("notes.md", "mine");
  program.home.write("empty/readme", "");
  program.home.write("cut/fcn.so", "no library");
  program.home.write("copy/fcn.so", read_if_present(PLUGBENCH_BINARY_DIR "/lib/plugbench/fcn.so"));
  for (const auto& [b, part] : std::map<Words, std::string>{
           {{"--b", "batch_size=8"}, "'batch_size' differs"},
           {{"--b", "model.hidden=[9]"}, "different work"},
           {{"--b", "thraeds=1"}, "did you mean 'threads'"},
           {{"--b", "threads=1"}, "changes nothing"},
           {{"--b", "pipeline.workers=9"}, "changes nothing"},
           {{"--b", "cuda_graph=false"}, "changes nothing"},
           {{"--b", "weights.load=absent.safetensors"}, "does not exist"},
           {{"--b-env", "LD_LIBRARY_PATH"}, "NAME=value"},
           {{"--b-env", "SHARED=1"}, "A has that value"},
           {{"--b-env", "OMP_NUM_THREADS=2"}, "--b threads="},
           {{"--b-env", "LD_PRELOAD=" + home + "/absent.so"}, "does not exist"},
           {{"--b-env", "LD_PRELOAD=" + home + "/cut/fcn.so"}, "no shared library"},
           {{"--b-env", "LD_LIBRARY_PATH=" + home + ":absent"}, "'absent' does not exist"},
           {{"--b-env", "CUDA_HOME=" + home + "/absent"}, "does not exist"},
           {{"--b-env", "LD_AUDIT=" + home + "/absent.so"}, "does not exist"},
           {{"--b-env", "PLUGBENCH_PLUGIN_PATH=empty"}, "holds no plugin"},
           {{"--b-plugin-dir", "absent"}, "--b-plugin-dir absent"},
           {{"--b-plugin-dir", "empty"}, "holds no plugin"},
           {{"--b-plugin-dir", "copy"}, "differs from A's"},
           {{"--b-plugin-dir", "cut"}, "fcn.so is broken"},
           {{"--metric", "seconds_to_target"}, "measure.until"},
           {{"--html", "notes.md"}, "overwrite"},
           {{"--junit", "empty"}, "not a folder"},
           {{"--junit", "notes.md/c.xml"}, "cannot be written"},
           {{"--markdown", "notes.md"}, "overwrite"},
           {{"--json", "out"}, "the run itself writes"},
           {{"--json", "out/b/results.json"}, "the run itself writes"}}) {
    const Both run = ab(program, tiny_network, b);
    CHECK_MESSAGE(run.call.exit_code == 2, b.back());
    CHECK_MESSAGE(contains(run.call.err, part), run.said());
    CHECK_FALSE(fs::exists(program.home.path() / "out"));
  }
}

// AddressSanitizer must be the first library that is loaded.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("a preload that loads is measured") {
  Program program;
  const std::string library = fs::canonical(test_plugin_folder("sleepy") + "/sleepy.so");
  const Both run = ab(program, tiny_network, {"--b-env", "LD_PRELOAD=" + library});
  REQUIRE_MESSAGE(run.call.exit_code == 0, run.said());
  CHECK(contains(first_case(run.b).at("loaded_libraries").dump(), library));
}
#endif

}  // namespace
}  // namespace testing
