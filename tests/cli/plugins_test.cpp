// Finding plugins, with real broken ones among them.
#include <doctest/doctest.h>

#include "core/base/system/files/io.hpp"
#include "tests/cli/experiments.hpp"

namespace testing {
namespace {

namespace fs = std::filesystem;
using plugbench::read_if_present;

std::string fcn_bytes() {
  return read_if_present(PLUGBENCH_BINARY_DIR "/lib/plugbench/fcn.so");
}

std::string test_plugin_bytes(const std::string& name) {
  return read_if_present(test_plugin_folder(name) + "/" + name + ".so");
}

Json listing(Program& program, Words arguments = {}) {
  arguments.insert(arguments.begin(), {"list", "--json"});
  const Finished list = program.call(arguments);
  REQUIRE(list.exit_code == 0);
  return Json::parse(list.out);
}

Words files_with(const Json& list, const std::string& name) {
  Words files;
  for (const Json& component : list.at("components")) {
    if (component.at("name") == name) {
      files.push_back(component.at("file").get<std::string>());
    }
  }
  return files;
}

// Puts a sound plugin in the user's folder, and has every load of it counted.
fs::path install_counted_plugin(Program& program) {
  program.environment["TEST_LOAD_TALLY"] = program.home.path() / "tally";
  return program.home.write("data/plugbench/plugins/plain.so", test_plugin_bytes("prints_on_load"));
}

size_t loads_after_listing(Program& program) {
  CHECK(files_with(listing(program), "plain").size() == 1);
  return read_if_present(program.home.path() / "tally").size();
}

TEST_CASE("each broken plugin file is listed with its reason and other experiments run") {
  Program program;
  std::map<std::string, std::string> reasons{{"aborts_on_load", "the licence server is gone"},
                                             {"exits_on_load", "exited with code 0"},
                                             {"missing_symbol", "symbol_that_no_library_has"},
                                             {"no_entry", "plugbench_plugin"},
                                             {"other_abi", "ABI version 99"}};
  for (const auto& [name, reason] : reasons) {
    program.home.write("bad/" + name + ".so", test_plugin_bytes(name));
  }
  std::string bytes = fcn_bytes();
  program.home.write("bad/truncated.so", bytes.substr(0, 5000));
  program.home.write("bad/clipped.so", bytes.substr(0, bytes.size() - 1));
  program.home.write("bad/empty.so", "");
  program.home.write("bad/page.so", "<html>" + std::string(1000, ' '));
  bytes.at(18) = 21;  // the ELF header's machine: 64-bit PowerPC
  program.home.write("bad/other_machine.so", bytes);
  bytes.at(4) = 1;  // its class
  program.home.write("bad/narrow.so", bytes);
  fs::create_symlink("nowhere", program.home.path() / "bad/dangling.so");
  fs::create_directory(program.home.path() / "bad/folder.so");
  reasons.insert({{"truncated", "truncated"},
                  {"clipped", "truncated"},
                  {"empty", "too short"},
                  {"page", "invalid ELF header"},
                  {"other_machine", "another architecture"},
                  {"narrow", "ELFCLASS32"},
                  {"dangling", "link"},
                  {"folder", "not a regular file"}});

  const Json list = listing(program, {"--plugin-dir", "bad"});
  CHECK(list.at("broken").size() == reasons.size());
  const Finished text = program.call({"list", "--plugin-dir", "bad"});
  for (const Json& broken : list.at("broken")) {
    const fs::path file = broken.at("file").get<std::string>();
    const auto reason = broken.at("reason").get<std::string>();
    CAPTURE(reason);
    CHECK(contains(reason, reasons.at(file.stem())));
    CHECK(contains(text.out, file));
  }
  CHECK(program.run(tiny_network, {"--plugin-dir", "bad"}).exit_code == 0);

  const Finished unknown = program.run("model: mine", {"--plugin-dir", "bad"});
  CHECK(unknown.exit_code == 2);
  CHECK(contains(unknown.err, "other_abi.so: it was built for ABI version 99"));
}

TEST_CASE("fifty plugin files are listed and three broken ones among them hide none") {
  Program program;
  const std::string sound = test_plugin_bytes("prints_on_load");
  Words names;
  for (int number = 100; number < 147; ++number) {
    const std::string& name = names.emplace_back("no" + std::to_string(number));
    std::string bytes = sound;
    program.home.write("many/" + name + ".so",
                       bytes.replace(bytes.find(std::string("plain\0", 6)), name.size(), name));
  }
  program.home.write("many/aborts.so", test_plugin_bytes("aborts_on_load"));
  program.home.write("many/other_abi.so", test_plugin_bytes("other_abi"));
  program.home.write("many/truncated.so", fcn_bytes().substr(0, 5000));

  const Json cold = listing(program, {"--plugin-dir", "many"});
  CHECK(cold.at("broken").size() == 3);
  CHECK(cold.at("clashes").empty());
  for (const std::string& name : names) {
    CHECK(files_with(cold, name) ==
          Words{fs::canonical(program.home.path() / "many" / (name + ".so"))});
  }
  CHECK(listing(program, {"--plugin-dir", "many"}) == cold);
}

TEST_CASE("a plugin that hangs as it loads is given up on") {
  Program program;
  listing(program);  // so that the short limit meets only the one that hangs
  program.environment["PLUGBENCH_PROBE_SECONDS"] = "0.3";
  const Json list = listing(program, {"--plugin-dir", test_plugin_folder("hangs_on_load")});
  REQUIRE(list.at("broken").size() == 1);
  CHECK(contains(list.at("broken").at(0).at("reason").get<std::string>(), "in time"));
  CHECK(files_with(list, "fcn5").size() == 1);
}

TEST_CASE("a plugin's printing and its escape codes never reach the terminal") {
  Program program;
  install_counted_plugin(program);
  for (const Words& words : {Words{"list"}, Words{"list", "--json"}, Words{"describe", "plain"}}) {
    const Finished shown = program.call(words);
    CHECK(contains(shown.out, "[31m"));
    CHECK_FALSE(contains(shown.out + shown.err, "\x1b"));
    CHECK_FALSE(contains(shown.out + shown.err, "chatter"));
  }
}

TEST_CASE("the current folder and subfolders are never searched") {
  Program program;
  program.home.write("plain.so", test_plugin_bytes("prints_on_load"));
  program.home.write("top/below/plain.so", test_plugin_bytes("prints_on_load"));
  program.environment["PLUGBENCH_PLUGIN_PATH"] = "::top:";
  CHECK(files_with(listing(program), "plain").empty());
  program.environment["PLUGBENCH_PLUGIN_PATH"] = "top:top/below";
  CHECK(files_with(listing(program), "plain").size() == 1);
}

TEST_CASE("a component in --plugin-dir shadows the bundled one with a note") {
  Program program;
  const std::string mine = fs::canonical(program.home.write("mine/my_fcn.so", fcn_bytes()));
  CHECK(files_with(listing(program, {"--plugin-dir", "mine"}), "fcn") == Words{mine});
  const Finished run = program.run(tiny_network, {"--plugin-dir", "mine"});
  CHECK(run.exit_code == 0);
  CHECK(contains(run.err, "shadows"));
  CHECK(run.results.at("environment").at("plugins").at(0).at("path") == mine);
}

TEST_CASE("any other clash fails only the cases that use the name and gives both files") {
  Program program;
  program.home.write("data/plugbench/plugins/my_fcn.so", fcn_bytes());
  const Finished run = program.run(with(tiny_network, "cases: [{label: a}, {model: faulty}]"),
                                   with_test_plugin("faulty"));
  CHECK(run.exit_code == 3);
  REQUIRE(run.statuses() == "failed ok");
  CHECK(contains(run.error(0), "plugins/my_fcn.so"));
  CHECK(contains(run.error(0), "lib/plugbench/fcn.so"));

  program.home.write("a/fcn.so", fcn_bytes());
  program.home.write("b/fcn.so", fcn_bytes());
  CHECK(program.run(tiny_network, {"--plugin-dir", "a", "--plugin-dir", "b"}).statuses() ==
        "failed");
}

TEST_CASE("one file that is reached twice does not clash with itself") {
  Program program;
  program.environment["PLUGBENCH_PLUGIN_PATH"] = PLUGBENCH_BINARY_DIR "/lib/../lib/plugbench";
  CHECK(program.run(tiny_network).exit_code == 0);
}

TEST_CASE("a plugin is probed again only when it or its cache entry has changed") {
  Program program;
  program.starts_with_empty_cache = true;
  const fs::path plugin = install_counted_plugin(program);
  CHECK(loads_after_listing(program) == 1);
  CHECK(program.run(tiny_network).exit_code == 0);
  CHECK(loads_after_listing(program) == 1);

  std::ofstream(plugin, std::ios::app) << "more";
  CHECK(loads_after_listing(program) == 2);

  // Damage that leaves the JSON sound.
  for (const auto& entry : fs::directory_iterator(program.home.path() / "cache/plugbench/probes")) {
    std::string text = read_if_present(entry.path());
    if (const size_t at = text.rfind("plain"); at != std::string::npos) {
      std::ofstream(entry.path()) << text.replace(at, 5, "plane");
    }
  }
  CHECK(loads_after_listing(program) == 3);
  CHECK(loads_after_listing(program) == 3);
}

TEST_CASE("a failure to load is not remembered") {
  Program program;
  program.environment["TEST_LOAD_TALLY"] = program.home.path() / "tally";
  listing(program, {"--plugin-dir", test_plugin_folder("exits_on_load")});
  listing(program, {"--plugin-dir", test_plugin_folder("exits_on_load")});
  CHECK(read_if_present(program.home.path() / "tally").size() == 2);
}

TEST_CASE("a cache folder that cannot be made costs only time") {
  Program program;
  install_counted_plugin(program);
  program.home.write("cache", "a file in the way");
  CHECK(loads_after_listing(program) == 1);
  CHECK(loads_after_listing(program) == 2);
}

TEST_CASE("commands that fill one cache at the same time agree") {
  Program program;
  program.starts_with_empty_cache = true;
  std::vector<Running> lists;
  lists.reserve(4);
  for (int i = 0; i < 4; ++i) {
    lists.push_back(program.start_call({"list", "--json"}));
  }
  std::vector<Json> found;
  found.reserve(lists.size());
  for (Running& list : lists) {
    found.push_back(Json::parse(list.wait().out));
  }
  CHECK(std::ranges::count(found, listing(program)) == 4);
}

TEST_CASE("auto takes the back end of highest priority that has a device and says so") {
  Program program;
  program.environment["TEST_PRETEND_DEVICES"] = "2";
  const Finished run = program.run(tiny_network, with_test_plugin("pretend", {"device=auto"}));
  CHECK(run.exit_code == 0);
  CHECK(run.at(0).at("config").at("device") == "pretend");
  CHECK(contains(run.err, "'auto' took pretend"));
  const Json& environment = run.results.at("environment");
  CHECK(environment.at("libraries").at("libpretend") == "7.1");
  CHECK(environment.at("gpus").back().at("name") == "Card 1");

  program.environment.erase("TEST_PRETEND_DEVICES");
  program.environment["CUDA_VISIBLE_DEVICES"] = "";
  const Finished without = program.run(tiny_network, with_test_plugin("pretend", {"device=auto"}));
  CHECK(without.exit_code == 0);
  CHECK(without.at(0).at("config").at("device") == "cpu");
  CHECK(contains(without_line_breaks(without.out), "the pretend driver is not installed"));
}

TEST_CASE("a back end tunes once for each case and every repeat uses its choices") {
  Program program;
  program.environment["TEST_PRETEND_DEVICES"] = "2";
  const Finished run = program.run(
      with(tiny_network, "sweep: {device: [pretend, 'pretend:1']}"),
      setting({"measure.repeats=2"}, {"--verbose", "--plugin-dir", test_plugin_folder("pretend")}));
  REQUIRE(run.statuses() == "ok ok");
  Words tuners;
  for (const Json& one : run.results.at("cases")) {
    const fs::path choices = run.folder / one.at("artifacts").at("choices").get<std::string>();
    for (const Json& repeat : one.at("repeats")) {
      tuners.push_back(repeat.at("properties").at("tuned_by").get<std::string>());
      CHECK(contains(read_if_present(choices), '"' + tuners.back() + '"'));
    }
    CHECK(one.at("setup_seconds").contains("tuning"));
    CHECK(one.at("layers").at(0).at("implementation") == "wishful_gemm");
  }
  CHECK((tuners.at(0) == tuners.at(1) && tuners.at(1) != tuners.at(2) &&
         tuners.at(2) == tuners.at(3)));
  CHECK(run.at(1).at("device").at("name") == "Card 1");
  CHECK(contains(run.out, "wishful_gemm"));
}

}  // namespace
}  // namespace testing
