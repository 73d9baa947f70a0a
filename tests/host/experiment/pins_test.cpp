#include "core/tools/load_experiment/pins.hpp"

#include <doctest/doctest.h>

#include "tests/host/experiment/fixture.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using plugbench::Overrides;
using Pins = std::map<std::string, std::string>;

std::string pinned(const std::string& type) {
  return "{type: " + type + ", sha256: " + sha256_of(type) + "}";
}

std::string wrong() {
  return repeated("c", 64);
}

// The hashes that are checked before any probe.
Texts early(const std::string& text, const Overrides& overrides = {}) {
  TemporaryFolder folder;
  Texts hashes;
  for (const plugbench::Pin& pin : read_pins(folder.write("test.yaml", text), overrides)) {
    hashes.push_back(pin.sha256);
  }
  return hashes;
}

TEST_CASE("a pin is kept in the config and never reaches the plugin") {
  const plugbench::Case one =
      read_case("model: {type: fcn5, sha256: " + repeated("5A", 32) +
                "}\ndataset: " + pinned("mnist") + "\noptimizer: " + pinned("sgd"));
  CHECK(one.pins == Pins{{"model", sha256_of("fcn5")},
                         {"dataset", sha256_of("mnist")},
                         {"optimizer", sha256_of("sgd")}});
  CHECK_FALSE(one.model.options.has("sha256"));
  const auto config = plugbench::config_to_json(one);
  CHECK(config.at("model").at("sha256") == sha256_of("fcn5"));
  CHECK(plugbench::config_from_json(config).pins == one.pins);
  CHECK_FALSE(plugbench::config_from_json(config).dataset.options.has("sha256"));
  CHECK(read_case("model: fcn5\noptimizer: " + pinned("adam")).pins.at("optimizer") ==
        sha256_of("adam"));
}

TEST_CASE("a pin that is no SHA-256 is refused even where a later layer hides it") {
  const Overrides hiding{.set = {"model.sha256=null"}};
  const auto file = [](const std::string& pin) { return "model: fcn5\nmodel.sha256: " + pin; };
  check_refused(file(repeated("a", 63)), {"yaml:2:", "64 hexadecimal digits, not 63"}, hiding);
  check_refused(file(repeated("a", 65)), {"not 65", "sha256sum"});
  check_refused(file("0x" + repeated("a", 62)), {"not '0x"});
  check_refused(file(""), {"not nothing"});
  check_refused(file("''"), {"64 hexadecimal digits"});
  check_refused(file("[" + wrong() + "]"), {"not a list"});
  check_refused(file("{a: b}"), {"not a map"});
  check_refused("model: {type: fcn5, sha265: a}", {"did you mean 'sha256'"});
}

TEST_CASE("a component from another file is refused with both hashes") {
  for (const std::string kind : {"model", "dataset", "optimizer"}) {
    check_refused("model: fcn5\n" + kind + ".sha256: " + wrong(),
                  {"yaml:2:", "the " + kind, wrong(), ".so, which has"});
  }
  const std::string two = "cases: [{model: fcn5}, {model: {type: fcn8, sha256: " + wrong() + "}}]";
  check_refused(two, {"/plugins/fcn8.so", sha256_of("fcn8")}, {.only = {"model=fcn5"}});
  check_refused("model: fcn5", {"--b", wrong()}, {.side_b = {"model.sha256=" + wrong()}});
}

TEST_CASE("a pin is overridden as an option is and the early check agrees") {
  const auto check = [](const std::string& text, const Overrides& overrides, const Texts& hashes) {
    CAPTURE(text);
    Texts found;
    for (const plugbench::Case& one : read(text, overrides).cases) {
      for (const auto& [kind, sha256] : one.pins) {
        found.push_back(sha256);
      }
    }
    CHECK(found == hashes);
    CHECK(early(text, overrides) == hashes);
  };
  const std::string stale = "model: {type: fcn5, sha256: " + wrong() + "}\n";
  const std::string fcn5 = sha256_of("fcn5");
  check(stale, {.set = {"model.sha256=null"}}, {});
  check(stale, {.set = {"model.sha256=" + fcn5}}, {fcn5});
  check(stale, {.side_b = {"model.sha256=" + fcn5}}, {fcn5});
  check(stale, {.set = {"model=fcn8"}}, {});
  check(stale + "cases: [{model: " + pinned("fcn8") + "}]", {}, {sha256_of("fcn8")});
  check("model: " + pinned("fcn5"), {.set = {"model=fcn5"}}, {fcn5});
  check("model.sha256: " + fcn5 + "\nsweep: {model: [fcn5]}", {}, {fcn5});
  check("model: fcn5\noptimizer.sha256: " + wrong(), {.set = {"optimizer=adam"}}, {});
  CHECK(early(stale) == Texts{wrong()});
}

TEST_CASE("an id does not change with a pin") {
  CHECK(ids("cases: [{model: " + pinned("fcn5") + ", optimizer: " + pinned("adam") + "}]") ==
        ids("cases: [{model: fcn5, optimizer: adam}]"));
  CHECK(ids("sweep: {model: [" + pinned("fcn5") + ", " + pinned("fcn8") + "]}") ==
        ids("sweep: {model: [fcn5, fcn8]}"));
}

}  // namespace
}  // namespace testing
