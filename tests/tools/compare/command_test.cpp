// `plugbench compare` on edited copies of a file that a real run wrote. That file stays as it is,
// so that results of format 1 stay readable.
#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "core/base/text/markdown.hpp"
#include "core/base/text/refusal.hpp"
#include "core/host/results/disturbance.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/read_results/read_results.hpp"
#include "tests/cli/experiments.hpp"
#include "tests/tools/terminal_text.hpp"

using namespace testing;

namespace {

constexpr const char* fixture = PLUGBENCH_SOURCE_DIR "/tests/tools/compare/format_1.json";

// Both cases, with repeats that lie within 0.1% of this many seconds.
Json results_at(double seconds = 1) {
  Json results = Json::parse(plugbench::read_if_present(fixture));
  for (Json& one : results.at("cases")) {
    double time = seconds * 0.999;
    for (Json& repeat : one.at("repeats")) {
      repeat["seconds"] = time;
      time += seconds * 0.001;
    }
  }
  return results;
}

Json edited(Json results, const std::string& pointer, const Json& value) {
  results[Json::json_pointer(pointer)] = value;
  return results;
}

Json without_first_case(Json results) {
  results.at("cases").erase(0);
  return results;
}

struct Gate : Program {
  Finished compare(const Json& base, const Json& candidate, Words options = {}) {
    home.write("base/results.json", base.dump());
    home.write("new/results.json", candidate.dump());
    options.insert(options.begin(), {"compare", "base", "new"});
    return call(options);
  }

  int code(const Json& candidate, const Words& options = {}) {
    return compare(results_at(), candidate, options).exit_code;
  }

  [[nodiscard]] std::string file(const char* name) const {
    return plugbench::read_if_present(home.path() / name);
  }
};

void check_refused(const Finished& done, const Words& phrases) {
  CAPTURE(done.err);
  CHECK(done.exit_code == 2);
  CHECK(done.out.empty());
  for (const std::string& phrase : phrases) {
    CAPTURE(phrase);
    CHECK(contains(done.err, phrase));
  }
}

}  // namespace

TEST_CASE("results of format 1 are read whole") {
  const plugbench::Results results = plugbench::read_results(fixture);
  const Json json = Json::parse(plugbench::read_if_present(fixture));
  const Json& raw = json.at("cases").at(1);
  const plugbench::CaseResult& one = results.cases.at(1);
  CHECK(results.environment.facts.at("cpu") == json["environment"]["cpu"].get<std::string>());
  CHECK(results.environment.plugins.size() == 4);
  CHECK(one.config.id == "fcn batch_size=8");
  CHECK(one.config.swept.at(0).second == "8");
  CHECK(one.settings.at("model.hidden") == "[8]");
  CHECK(one.data.value_or(plugbench::DataDescription{}).shapes.at("input") == pb::Shape{6});
  CHECK(one.verified == true);
  CHECK(one.parameters == 6 * 8 + 8 + 8 * 3 + 3);
  CHECK(one.samples_per_second.value_or(plugbench::Interval{})
            .ci95.value_or(std::array{0.0, 0.0})[1] == raw.at("samples_per_second").at("ci95")[1]);
  CHECK(one.layers.at(0).name == "fc1");
  CHECK(one.layers.at(0).seconds == raw.at("layers")[0].at("seconds").get<double>());
  CHECK(one.repeats.at(2).layer_seconds.size() == one.layers.size());
  CHECK(Json(one.repeats.at(2).losses) == raw.at("repeats")[2].at("losses"));
  CHECK(plugbench::total_steps(one.repeats) == 9);
  CHECK(one.unmeasured.contains("joules_per_sample"));
  CHECK_FALSE(one.metrics.contains("joules_per_sample"));

  Json more = json;
  more["cases"][0].merge_patch(Json::parse(R"({
    "id": "fcn seed=1 device=cpu", "swept": {"device": "cpu", "seed": "1"},
    "roof": {"flops_per_second": 3, "bytes_per_second": 2}, "parameters": 9.0, "later_key": [[]]})"));
  more["cases"][0]["repeats"][0]["evaluations"] =
      Json::parse(R"([{"step": 3, "epoch": null, "seconds": 2, "accuracy": 0.5}])");
  TemporaryFolder folder;
  const auto fuller = plugbench::read_results(folder.write("r.json", more.dump())).cases.at(0);
  CHECK(fuller.parameters == 9);
  CHECK(fuller.config.swept.at(0).first == "seed");
  CHECK(fuller.roof.value_or(plugbench::Roof{}).bytes_per_second == 2);
  CHECK(fuller.repeats[0].evaluations.at(0).metrics == plugbench::Metrics{{"accuracy", 0.5}});
}

TEST_CASE("a wrong type anywhere is refused by name unless nothing reads it") {
  const Json sound = without_first_case(results_at());
  const Json flat = sound.flatten();
  TemporaryFolder folder;
  for (const auto& [pointer, value] : flat.items()) {
    const bool repeats_another = contains(pointer, "/1") || contains(pointer, "/2");
    if (repeats_another) {
      continue;
    }
    const auto file = folder.write("results.json", edited(sound, pointer, {{{1}}}).dump());
    const bool unused =
        pointer.ends_with("/repeats/0/seed") || contains(pointer, "/repeats/0/unmeasured");
    if (!unused) {
      CAPTURE(pointer);
      CHECK_THROWS_WITH_AS(plugbench::read_results(file), doctest::Contains(file.c_str()),
                           plugbench::Refusal);
    }
  }
}

TEST_CASE("compare refuses damaged and newer and quick results") {
  Gate gate;
  for (const auto& [pointer, value, cause] :
       std::vector<std::tuple<const char*, Json, const char*>>{
           {"/format", 2, "newer"},
           {"/quick", true, "--quick"},
           {"/cases/1/id", "fcn batch_size=4", "two cases"},
           {"/cases/1/status", "fine", "cases[1].status"},
           {"/cases/1/verified", false, "cases[1].verified"},
           {"/cases/1/repeats", Json::array(), "no repeats"},
           {"/cases/1/repeats/2/seconds", 0, "cases[1].repeats[2].seconds"},
           {"/cases/1/repeats/2/seconds", nullptr, "cases[1].repeats[2].seconds"},
           {"/cases/1/repeats/2/samples", 8.5, "cases[1].repeats[2].samples"},
           {"/cases/1/repeats/2/samples", -8, "cases[1].repeats[2].samples"},
           {"/cases/1/repeats/2/layer_seconds", {1}, "one time for each layer"},
           {"/cases/1/artifacts/fit", "../other.png", "inside the run's folder"}}) {
    const Json bad = edited(results_at(), pointer, value);
    check_refused(gate.compare(results_at(), bad), {"new/results.json", cause});
    check_refused(gate.compare(bad, results_at()), {"base/results.json", cause});
  }
  gate.home.write("base/results.json", results_at().dump().substr(0, 3000));
  check_refused(gate.call({"compare", "base", "new"}), {"base/results.json", "damaged"});
  check_refused(gate.call({"compare", "absent", "new"}), {"absent"});
}

TEST_CASE("compare refuses different work and bad usage") {
  Gate gate;
  const Json failing = edited(results_at(), "/cases/0/status", "oom");
  for (const auto& [pointer, value] :
       std::vector<std::pair<const char*, Json>>{{"/cases/1/config/model/type", "vgg16"},
                                                 {"/cases/1/config/model/activation", "relu"},
                                                 {"/cases/1/config/batch_size", 9},
                                                 {"/cases/1/config/phase", "infer"},
                                                 {"/cases/1/data/shapes/input", {2, 3}},
                                                 {"/cases/1/forward_macs", 1}}) {
    check_refused(gate.compare(results_at(), edited(failing, pointer, value)), {"different work"});
  }
  const Json renamed = edited(without_first_case(results_at()), "/cases/0/id", "other");
  CHECK(gate.code(renamed) == 3);
  check_refused(gate.compare(results_at(), edited(renamed, "/cases/0/config/model/type", "c3d")),
                {"no case in common"});
  for (const Words& options : std::vector<Words>{{"--threshold", "3"},
                                                 {"--threshold=-1%"},
                                                 {"--threshold", "nan%"},
                                                 {"--threshold", "%"},
                                                 {"--metric", "speed"},
                                                 {"--quality-threshold", "2"},
                                                 {"--html", "base/results.json"},
                                                 {"--vary", "threads"},
                                                 {"--allow", "slower"},
                                                 {"--json", "c", "--junit", "./c"},
                                                 {"--json", "base/results.json/c.json"},
                                                 {"--metric", "seconds_to_target"},
                                                 {"--across", "device"},
                                                 {"--json", "base/results.json"},
                                                 {"--junit", "base"}}) {
    check_refused(gate.compare(results_at(), results_at(), options), {});
  }
  check_refused(gate.call({"compare", "base"}), {"--across"});
  check_refused(gate.call({"compare", "base", "--across", "batch_size"}), {"different work"});
  check_refused(gate.call({"compare", "base", "--across", "device"}), {"no two cases differ"});
}

TEST_CASE("compare exits with the gravest code that applies") {
  Gate gate;
  const auto unsettled = [](const Json& results) {
    return edited(results, "/cases/0/repeats/0/seconds", 0.01);
  };
  CHECK(gate.code(results_at(), {"--strict"}) == 0);
  CHECK(gate.code(results_at(0.5), {"--strict"}) == 0);
  CHECK(gate.code(results_at(1.1)) == 1);
  CHECK(gate.code(results_at(1.1), {"--threshold", "12.5%"}) == 0);
  CHECK(gate.code(results_at(1.1), {"--metric", "peak_memory"}) == 0);
  CHECK(gate.code(unsettled(results_at())) == 4);
  CHECK(gate.code(unsettled(results_at()), {"--allow", "unsupported"}) == 4);
  CHECK(gate.code(unsettled(results_at()), {"--allow", "inconclusive"}) == 0);
  CHECK(gate.code(unsettled(results_at(1.1)), {"--allow", "inconclusive"}) == 1);
  CHECK(gate.call({"compare", "base", "./base"}).exit_code == 4);
  CHECK(gate.code(unsettled(results_at(1.1)), {"--strict"}) == 1);
  CHECK(gate.code(without_first_case(results_at(1.1))) == 3);
  CHECK(gate.compare(without_first_case(results_at()), results_at()).exit_code == 3);
  const Words allow{"--allow", "unsupported"};
  for (const char* status : {"pending", "wrong", "missed_target", "crashed"}) {
    CHECK(gate.code(edited(results_at(1.1), "/cases/0/status", status), allow) == 3);
  }
  const Json unsupported = edited(results_at(), "/cases/0/status", "unsupported");
  CHECK(gate.code(unsupported) == 3);
  CHECK(gate.code(unsupported, allow) == 0);
  CHECK(gate.code(edited(unsupported, "/cases/1/status", "unsupported"), allow) == 4);
  CHECK(gate.compare(unsupported, results_at(1.1), allow).exit_code == 1);
  CHECK(gate.compare(unsupported, without_first_case(results_at()), allow).exit_code == 3);
}

TEST_CASE("other conditions are refused unless --vary names them") {
  Gate gate;
  for (const auto& [pointer, value, key] : std::vector<std::tuple<const char*, Json, std::string>>{
           {"/cases/1/config/device", "cpu", "device"},
           {"/cases/1/config/devices", {0, 2}, "device"},
           {"/cases/1/device/name", "Another CPU", "device"},
           {"/cases/1/config/precision", "bf16", "precision"},
           {"/cases/1/config/dataset/type", "counter", "dataset"},
           {"/cases/1/config/dataset/path", "/other/data", "dataset"},
           {"/cases/1/config/dataset/resize", 256, "dataset"},
           {"/cases/1/data/samples", 7, "dataset"},
           {"/cases/1/config/pipeline/mode", "direct", "pipeline.mode"}}) {
    CAPTURE(pointer);
    const Json other = edited(results_at(), pointer, value);
    check_refused(gate.compare(results_at(), other), {"--vary " + key});
    CHECK(gate.code(other, {"--vary", key == "device" ? "dataset" : "device"}) == 2);
    CHECK(gate.code(other, {"--vary", key}) == 0);
  }
  const Json loaded = edited(results_at(), "/cases/1/config/pipeline/mode", "prefetch");
  CHECK(gate.code(edited(loaded, "/cases/1/config/dataset/type", "mnist"), {"--vary", "dataset"}) ==
        0);
  CHECK(gate.code(loaded, {"--vary", "dataset"}) == 2);
  const Json rebuilt = edited(results_at(), "/environment/plugins/0/sha256", "feed");
  CHECK(gate.code(edited(rebuilt, "/cases/1/config/dataset/new_option", 1)) == 0);
}

TEST_CASE("a disturbed side makes its case inconclusive, and every view says why") {
  plugbench::Machine machine;
  machine.allowed_cpus = {0};
  plugbench::Disturbance span;
  span.seconds = 10;
  span.steal_fraction = span.other_busy_cores = span.throttled_seconds = 0.5;
  span.thermal_throttlings = 1;
  Words notes = plugbench::disturbance_notes(machine, 1, {{.disturbance = span}});
  REQUIRE(notes.size() >= 4);
  Gate gate;
  for (const std::string& note : notes) {
    CAPTURE(note);
    const Json disturbed = edited(results_at(), "/cases/1/notes/0", note);
    CHECK(gate.code(disturbed) == 4);
    const Finished done = gate.compare(
        disturbed, results_at(), {"--json", "c.json", "--junit", "c.xml", "--markdown", "c.md"});
    CHECK(done.exit_code == 4);
    for (const std::string& view : {unwrapped(done.out), gate.file("c.xml"), gate.file("c.md")}) {
      CHECK(contains(view, "base: " + note));
    }
    const Json cases = Json::parse(gate.file("c.json")).at("cases");
    CHECK(cases[0].at("verdict") == "pass");
    CHECK(cases[1].at("disturbances") == Json{"base: " + note});
    CHECK(contains(gate.file("c.xml"), R"(tests="2" failures="1")"));
  }
  const Finished noted =
      gate.compare(results_at(), edited(results_at(), "/cases/1/notes/0", "a layer ran unfused"));
  CHECK(noted.exit_code == 0);
  CHECK(contains(noted.out, "new: a layer ran unfused"));
}

TEST_CASE("every view says which sides were verified, and --strict passes only both") {
  Gate gate;
  const auto unverified = [](const Json& results) {
    return edited(edited(results, "/cases/1/verified", nullptr),
                  "/cases/1/verification/unchecked/0", "layer 'odd'");
  };
  const Finished done =
      gate.compare(results_at(), unverified(results_at()),
                   {"--json", "c.json", "--junit", "c.xml", "--markdown", "c.md"});
  CHECK(done.exit_code == 0);
  for (const std::string& view : {done.out, gate.file("c.xml"), gate.file("c.md")}) {
    for (const char* part : {"both", "base only", "not checked in new: layer 'odd'"}) {
      CHECK_MESSAGE(contains(view, part), view);
    }
  }
  const Json one = Json::parse(gate.file("c.json")).at("cases").at(1);
  CHECK(one.at("base_verified") == true);
  CHECK(one.at("new_verified") == false);
  CHECK(gate.code(unverified(results_at()), {"--strict"}) == 4);
  CHECK(gate.compare(unverified(results_at()), results_at(0.5), {"--strict"}).exit_code == 4);
  CHECK(gate.code(unverified(results_at(2)), {"--strict", "--allow", "inconclusive"}) == 1);
}

TEST_CASE("several baselines widen the interval and one named twice counts once") {
  Gate gate;
  CHECK(gate.code(results_at(1.08)) == 1);
  gate.home.write("early/results.json", results_at(0.93).dump());
  gate.home.write("late/results.json", results_at(1.07).dump());
  CHECK(gate.call({"compare", "early", "base", "late", "new"}).exit_code == 4);
  const Finished twice = gate.call({"compare", "base", "./base/", "new", "new"});
  CHECK(twice.exit_code == 1);
  CHECK(contains(twice.out, "counts once"));
}

TEST_CASE("compare lists what differs in the environment and the config") {
  Gate gate;
  CHECK(contains(gate.compare(results_at(), results_at()).out, "Nothing differs"));
  const Json plain = edited(results_at(), "/cases/1/loaded_libraries", nullptr);
  const Json base = edited(plain, "/cases/0/loaded_libraries", {"/old/libcudnn.so.8"});
  Json other = edited(plain, "/cases/0/loaded_libraries", {"/new/libcudnn.so.9", "/moved.so"});
  other["environment"]["libraries"]["oneDNN"] = "99.1";
  other["environment"]["plugins"][0]["sha256"] = "feed";
  other["environment"]["plugins"][2]["path"] = "/moved.so";
  other["cases"][1]["config"]["threads"] = 64;
  const Finished done = gate.compare(base, other, {"--json", "out.json"});
  Words keys;
  const Json report = Json::parse(gate.file("out.json"));
  for (const Json& difference : report.at("differences")) {
    keys.push_back(difference.at("key"));
    CHECK(contains(done.out, difference.at("new")));
  }
  CHECK(keys == Words{"threads", "libraries.oneDNN", "fcn", "libcudnn"});
  CHECK(report.at("differences")[0].at("cases") == Json{"fcn batch_size=8"});
}

TEST_CASE("names stay text in every view of a comparison") {
  Gate gate;
  const std::string name = "<b>&\"|[x](y)\x1b\n\xEF\xBF\xBF";
  const Finished done =
      gate.compare(edited(results_at(), "/cases/0/id", name),
                   edited(edited(results_at(2), "/cases/0/id", name), "/cases/1/status", "oom"),
                   {"--json", "c.json", "--junit", "reports/c.xml", "--markdown", "c.md"});
  CHECK(done.exit_code == 3);
  CHECK_FALSE(contains(done.out, "\x1b"));
  const Json report = Json::parse(gate.file("c.json"));
  CHECK(report.at("exit_code") == 3);
  CHECK(report.at("cases")[0].at("id") == name);
  CHECK(report.at("cases")[0].at("verdict") == "slower");
  CHECK(report.at("cases")[0].at("change").get<double>() == doctest::Approx(1));
  const std::string xml = gate.file("reports/c.xml");
  CHECK(contains(xml, R"x(name="&lt;b&gt;&amp;&quot;|[x](y)\x1b\x0a\uffff">)x"));
  CHECK(contains(xml, R"(tests="2" failures="1" errors="1" skipped="0")"));
  CHECK(contains(xml, R"(<failure message="slower, time +100.0%)"));
  CHECK(contains(gate.file("c.md"), R"(| &lt;b&gt;&amp;"\|\[x\](y)\\x1b\\x0a)"));
  CHECK(plugbench::markdown_text("1. _a_ batch_size `b` *c* http://d") ==
        R"(1\. \_a\_ batch_size \`b\` \*c\* http\://d)");
}

TEST_CASE("a real layer that sleeps is the one that compare names") {
  Program program;
  const auto run = [&] {
    const Finished done =
        program.run("{model: sleepy, device: reference, measure: {warmup_steps: 1, steps: 2}}",
                    with_test_plugin("sleepy"));
    REQUIRE_MESSAGE(done.exit_code == 0, done.out, done.err);
    // These would tell of a busy machine.
    const Json quiet = edited(edited(done.results, "/cases/0/notes", Json::array()),
                              "/cases/0/disturbances", Json::array());
    return program.home.write(done.folder / "results.json", quiet.dump()).string();
  };
  const std::string awake = run();
  program.environment["SLEEPY_MILLISECONDS"] = "50";
  const std::string asleep = run();
  const Finished done = program.call({"compare", awake, asleep, "--json", "c.json"});
  CAPTURE(done.out);
  CHECK(done.exit_code == 1);
  CHECK(contains(done.out, "nap backward adds"));
  const Json report = Json::parse(plugbench::read_if_present(program.home.path() / "c.json"));
  CHECK(report.at("cases")[0].at("blame").at("layers").size() == 1);
  CHECK(program.call({"compare", asleep, awake}).exit_code == 0);
}
