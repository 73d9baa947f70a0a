// Pins, and plugins that anyone can write, through the real program.
#include <doctest/doctest.h>

#include "core/base/system/files/fingerprint.hpp"
#include "core/base/system/files/io.hpp"
#include "core/host/components/components.hpp"
#include "core/host/plugin/library.hpp"
#include "core/host/plugin/registry.hpp"
#include "core/tools/load_experiment/pins.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;
using plugbench::sha256_of_file;

constexpr const char* bundled_fcn = PLUGBENCH_BINARY_DIR "/lib/plugbench/fcn.so";

// Has a sound plugin, top/mine/plain.so, whose loads are counted.
struct Owner : Program {
  Owner() { environment["TEST_LOAD_TALLY"] = home.path() / "tally"; }

  [[nodiscard]] fs::path at(const char* name) const { return fs::canonical(home.path()) / name; }
  void set_mode(const char* name, int mode) const {
    fs::permissions(at(name), static_cast<fs::perms>(mode));
  }
  [[nodiscard]] size_t loads() const { return read_if_present(at("tally")).size(); }

  // Why the plugin is refused when it is looked for in this folder, or nothing.
  std::string refusal(const char* folder = "top/mine") {
    const size_t before = loads();
    const Json list = Json::parse(call({"list", "--json", "--plugin-dir", folder}).out);
    const bool refused = !list.at("broken").empty();
    CHECK(contains(list.at("components").dump(), "\"plain\"") != refused);
    CHECK((!refused || loads() == before));
    return refused ? list.at("broken").at(0).at("reason").get<std::string>() : "";
  }

  fs::path plugin =
      home.write("top/mine/plain.so",
                 read_if_present(test_plugin_folder("prints_on_load") + "/prints_on_load.so"));
};

std::string chmod_of(const fs::path& path) {
  return "`chmod o-w " + path.string() + "`";
}

std::string pin_of(const fs::path& file) {
  return "model.sha256=" + sha256_of_file(file);
}

TEST_CASE("a plugin that anyone could replace is refused though its probe is remembered") {
  Owner owner;
  CHECK(owner.refusal().empty());
  for (const char* name : {"top/mine", "top", "top/mine/plain.so"}) {
    owner.set_mode(name, 0757);
    CHECK(contains(owner.refusal(), chmod_of(owner.at(name))));
    owner.set_mode(name, 0775);
    CHECK(owner.refusal().empty());
  }
  owner.set_mode("top", 01777);
  CHECK(owner.refusal().empty());
  owner.set_mode("top/mine", 01777);
  CHECK(contains(owner.refusal(), "a folder of your own"));
}

TEST_CASE("the command in a refusal mends all that is wrong") {
  Owner owner;
  fs::rename(owner.at("top/mine"), owner.at("top/it's mine"));
  for (const char* name : {"top", "top/it's mine", "top/it's mine/plain.so"}) {
    owner.set_mode(name, 0777);
  }
  const std::string reason = owner.refusal("top/it's mine");
  const size_t start = reason.find('`') + 1;
  REQUIRE(start != 0);
  owner.shell_setup = reason.substr(start, reason.rfind('`') - start);
  CHECK(owner.refusal("top/it's mine").empty());
}

TEST_CASE("every link on the way to a plugin counts") {
  Owner owner;
  for (const char* name : {"first", "second", "third"}) {
    fs::create_directory(owner.at(name));
  }
  fs::create_symlink("../second/b.so", owner.at("first/a.so"));
  fs::create_symlink(owner.at("third/door/plain.so"), owner.at("second/b.so"));
  fs::create_symlink("../top/mine", owner.at("third/door"));
  CHECK(owner.refusal("first").empty());
  for (const char* name : {"first", "second", "third", "top", "top/mine", "top/mine/plain.so"}) {
    owner.set_mode(name, 0777);
    CHECK(contains(owner.refusal("first"), chmod_of(owner.at(name))));
    owner.set_mode(name, 0755);
  }
  fs::create_symlink("loop.so", owner.at("third/loop.so"));
  CHECK(contains(owner.refusal("third"), "cannot follow the link"));
}

TEST_CASE("a run names a refused file and a link that is refused does not take its target along") {
  Owner owner;
  fs::create_directory(owner.at("open"));
  fs::create_symlink(bundled_fcn, owner.at("open/fcn.so"));
  owner.set_mode("open", 0777);
  const Finished run = owner.run(tiny_network, {"--plugin-dir", "open"});
  CHECK(run.exit_code == 0);
  CHECK(contains(run.results.at("notes").dump(), "open/fcn.so: it is refused"));
}

TEST_CASE("whoever loads a plugin checks its mode again") {
  Owner owner;
  owner.set_mode("top/mine/plain.so", 0666);
  CHECK_THROWS_WITH(plugbench::open_plugin(owner.plugin), doctest::Contains("anyone can write"));
}

TEST_CASE("a pinned experiment runs the pinned file and no other") {
  Program program;
  const fs::path mine = program.home.write("mine/fcn.so", read_if_present(bundled_fcn) + "rebuilt");
  const Words pinned = setting({pin_of(bundled_fcn), "measure.repeats=2"});
  const Finished run = program.run(tiny_network, pinned);
  REQUIRE(run.exit_code == 0);
  CHECK(run.at(0).at("config").at("model").at("sha256") == sha256_of_file(bundled_fcn));

  const Finished shadowed =
      program.run(tiny_network, setting({pin_of(bundled_fcn)}, {"--plugin-dir", "mine"}));
  CHECK(shadowed.exit_code == 2);
  CHECK(contains(shadowed.err, sha256_of_file(mine)));
  CHECK_FALSE(fs::exists(shadowed.folder));

  // Another build, with its own pin, is still the same work. One repeat is inconclusive whatever
  // the times.
  const Finished rebuilt =
      program.run(tiny_network, setting({pin_of(mine)}, {"--plugin-dir", "mine"}));
  REQUIRE(rebuilt.exit_code == 0);
  CHECK(program.call({"compare", run.folder, rebuilt.folder}).exit_code == 4);

  const Words resume{"run",
                     program.home.write("experiment-1.yaml", tiny_network),
                     "--resume",
                     "--out",
                     run.folder,
                     "--set",
                     "measure.repeats=2"};
  CHECK(program.call(setting({pin_of(bundled_fcn)}, resume)).exit_code == 0);
  Words elsewhere = setting({pin_of(mine)}, resume);
  elsewhere.insert(elsewhere.end(), {"--plugin-dir", "mine"});
  const Finished refused = program.call(elsewhere);
  CHECK(refused.exit_code == 2);
  CHECK(contains(refused.err, "model.sha256 was"));
}

TEST_CASE("no command loads any plugin when a pinned one has changed") {
  Owner owner;
  const std::string pin = pin_of(owner.plugin);
  std::ofstream(owner.plugin, std::ios::app) << "changed";
  const fs::path file = owner.home.write("a.yaml", "model: plain");
  for (const char* command : {"run", "profile", "diagnose", "ab"}) {
    const Finished refused = owner.call({command, file, "--set", pin, "--plugin-dir", "top/mine"});
    CHECK(refused.exit_code == 2);
    CHECK(contains(refused.err, sha256_of_file(owner.plugin)));
  }
  CHECK(owner.loads() == 0);
}

TEST_CASE("a worker checks its own copy of a pinned file before it loads anything") {
  const Owner owner;
  plugbench::Job job;
  job.dataset_file = owner.plugin;
  job.config.pins["dataset"] = sha256_of_file(bundled_fcn);
  plugbench::RecordFile records(owner.at("records"));
  CHECK_THROWS_WITH(load_components(job, records), doctest::Contains("the dataset is pinned"));
}

TEST_CASE("a pin is looked for among the files with no probe") {
  Owner owner;
  const plugbench::Search search{"/absent/probe", {{owner.at("top/mine")}}};
  const std::vector<plugbench::Pin> pins{{"model", "plain", sha256_of_file(owner.plugin), "a:1"}};
  CHECK_NOTHROW(require_pinned_files(pins, search));
  std::ofstream(owner.plugin, std::ios::app) << "changed";
  CHECK_THROWS_WITH_AS(require_pinned_files(pins, search),
                       doctest::Contains(("plain.so: " + sha256_of_file(owner.plugin)).c_str()),
                       plugbench::Refusal);
}

}  // namespace
}  // namespace testing
