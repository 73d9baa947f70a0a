// `plugbench trend` on edited copies of a file that a real run wrote.
#include <doctest/doctest.h>

#include <cmath>
#include <format>
#include <functional>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"
#include "tests/tools/terminal_text.hpp"

namespace testing {
namespace {

struct Nightly : Program {
  // The names fall as the dates rise. `edit` gets each night's results, with its number from 0.
  Finished trend(int nights, const std::function<void(int, Json&)>& edit, Words arguments = {}) {
    const Json stored = Json::parse(
        plugbench::read_if_present(PLUGBENCH_SOURCE_DIR "/tests/tools/compare/format_1.json"));
    for (int night = 0; night < nights; ++night) {
      Json results = stored;
      results["started"] = std::format("2026-03-{:02}T02:00:00Z", night + 1);
      set_seconds(results, 1 + 0.001 * (night % 3));
      edit(night, results);
      home.write(std::format("run{}/results.json", 99 - night), results.dump());
      arguments.insert(arguments.begin(), std::format("run{}", 99 - night));
    }
    arguments.insert(arguments.begin(), {"trend", "--out", "out"});
    return call(arguments);
  }

  static void set_seconds(Json& results, double seconds) {
    for (Json& one : results["cases"]) {
      for (Json& repeat : one["repeats"]) {
        repeat["seconds"] = seconds *= 1.0001;
      }
    }
  }

  [[nodiscard]] std::string file(const char* name) const {
    return plugbench::read_if_present(home.path() / "out" / name);
  }
  [[nodiscard]] Json first_case() const {
    return Json::parse(file("trend.json")).at("cases").at(0);
  }

  // Of ten nights, one of which has this value.
  Finished with_one(int edited, const char* pointer, const Json& value,
                    const Words& arguments = {}) {
    return trend(
        10,
        [&](int night, Json& results) {
          if (night == edited) {
            results[Json::json_pointer(pointer)] = value;
          }
        },
        arguments);
  }
};

TEST_CASE_FIXTURE(Nightly, "trend names the run of a step, and what changed there") {
  const Finished done = trend(12, [](int night, Json& results) {
    results["environment"]["libraries"]["oneDNN"] = night < 7 ? "3.5" : "<b>3.6";
    results["environment"]["system"] = night < 2 ? "old" : "new";
    if (night >= 7) {
      set_seconds(results, 1.05);
    }
  });
  CHECK_MESSAGE(done.exit_code == 1, done.out, done.err);
  CHECK(contains(done.out, "slower since run92"));
  CHECK(contains(done.out, "libraries.oneDNN: 3.5 to <b>3.6"));
  CHECK_FALSE(contains(done.out, "system"));
  CHECK(widest_line(done.out) <= 80);
  CHECK(first_case().at("kind") == "step");
  CHECK(first_case().at("since_started") == "2026-03-08T02:00:00Z");
  CHECK(first_case().at("change").get<double>() == doctest::Approx(0.049).epsilon(0.002));
  CHECK(contains(file("trend.md"), "&lt;b&gt;3.6"));
  CHECK(contains(file("trend.html"), "&lt;b&gt;3.6"));
  CHECK(trend(12, [](int, Json&) {}).exit_code == 0);
  CHECK(first_case().at("since").is_null());
}

TEST_CASE_FIXTURE(Nightly, "trend catches a creep that no two nights show") {
  const Finished done = trend(20, [](int night, Json& results) {
    set_seconds(results, std::pow(1.02, std::max(0, night - 9)));
  });
  CHECK_MESSAGE(done.exit_code == 1, done.out, done.err);
  CHECK(first_case().at("kind") == "creep");
  CHECK(first_case().at("since") == "run89");
  CHECK(call({"compare", "run81", "run80"}).exit_code == 0);
}

TEST_CASE_FIXTURE(Nightly, "trend fails a fall in accuracy") {
  const auto fall = [](int night, Json& results) {
    for (Json& repeat : results["cases"][0]["repeats"]) {
      repeat["metrics"]["accuracy"] = night < 6 ? 0.9 : 0.8;
    }
  };
  const Finished done = trend(10, fall);
  CHECK_MESSAGE(done.exit_code == 1, done.out, done.err);
  CHECK(contains(done.out, "worse since run93"));
  CHECK(first_case().at("metric") == "accuracy");
  CHECK(trend(10, fall, {"--allow", "worse"}).exit_code == 0);
  const auto with_odd_old_runs = [&](int night, Json& results) {
    if (night > 0) {
      fall(night, results);
    }
    results["cases"][0]["config"]["seed"] = night == 1 ? 5 : 0;
  };
  CHECK(trend(10, with_odd_old_runs).exit_code == 1);
  const auto lost = [&](int night, Json& results) {
    if (night < 6) {
      fall(night, results);
    }
  };
  CHECK(trend(10, lost).exit_code == 4);
}

TEST_CASE_FIXTURE(Nightly, "trend refuses other work, other machines and damaged runs by name") {
  for (const auto& [pointer, value, cause] :
       std::vector<std::tuple<const char*, Json, const char*>>{
           {"/cases/0/config/model/hidden", {9}, "different work"},
           {"/cases/0/config/precision", "bf16", "--vary precision"},
           {"/environment/cpu", "Another", "different machines"},
           {"/environment/host", "another", "--vary host"},
           {"/quick", true, "--quick"},
           {"/started", "last Tuesday", "'started'"},
           {"/cases/0/repeats/0/seconds", -1, "damaged"}}) {
    const Finished done = with_one(3, pointer, value);
    CHECK(done.exit_code == 2);
    CHECK_MESSAGE(contains(done.err, cause), done.err);
    CHECK(contains(done.err, "run96"));
  }
  CHECK(with_one(3, "/environment/host", "another", {"--vary", "host"}).exit_code == 0);
  home.write("mine.html", "mine");
  CHECK(with_one(0, "/name", "any", {"--html", "mine.html"}).exit_code == 2);
}

TEST_CASE_FIXTURE(Nightly,
                  "an old failure is left out of a trend, but the newest run must be sound") {
  const Json disturbance = {"other processes took the cores"};
  const Finished old = with_one(3, "/cases/0/status", "crashed");
  CHECK(old.exit_code == 0);
  CHECK(contains(old.out, "left out as crashed: run96"));
  CHECK(with_one(3, "/cases/0/disturbances", disturbance).exit_code == 0);
  CHECK(with_one(9, "/cases/0/status", "crashed").exit_code == 3);
  CHECK(with_one(9, "/cases/0/id", "renamed").exit_code == 3);
  CHECK(with_one(9, "/cases/0/disturbances", disturbance).exit_code == 4);
  CHECK(with_one(9, "/cases/0/verified", nullptr, {"--strict"}).exit_code == 4);
  CHECK(with_one(9, "/cases/0/status", "unsupported", {"--allow", "unsupported"}).exit_code == 0);
}

TEST_CASE_FIXTURE(Nightly, "too few runs, or copies of one, never pass") {
  const Finished few = trend(3, [](int, Json&) {});
  CHECK(few.exit_code == 4);
  CHECK(contains(few.out, "too few runs"));
  const Finished copies = trend(6, [](int, Json& results) {
    results["started"] = "2026-03-01T03:00:00+01:00";
    set_seconds(results, 1);
  });
  CHECK(copies.exit_code == 4);
  CHECK(contains(copies.out, "counts once"));
}

}  // namespace
}  // namespace testing
