// Runs the real plugbench binary as a user would, in a folder and with a home of its own.
// Link test_program.
//
//   testing::Program program;
//   const auto run = program.run("{model: fcn5, device: reference}", {"--quick"});
//   CHECK(run.exit_code == 0);
//   CHECK(run.results.at("cases").at(0).at("status") == "ok");
#pragma once

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/base/system/process/child.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

// NOLINTNEXTLINE(bugprone-exception-escape): the destructor of a JSON value may allocate
struct Finished {
  int exit_code = 0;  // 128 + N after signal N
  std::string out;
  std::string err;
  // After `run` only.
  std::filesystem::path folder;
  Json results;  // null when there is no results.json

  [[nodiscard]] const Json& at(size_t index) const { return results.at("cases").at(index); }
  // Each case's, with spaces between.
  [[nodiscard]] std::string statuses() const;
  [[nodiscard]] std::string error(size_t index) const;
};

struct Running {
  Finished wait();

  std::unique_ptr<plugbench::Child> child;
  std::filesystem::path out;
  std::filesystem::path err;
  std::filesystem::path folder;
};

class Program {
 public:
  Program();

  Finished call(const Words& arguments) { return start_call(arguments).wait(); }
  // `plugbench run` on an experiment file with this text, into a new output folder.
  Finished run(const std::string& experiment, const Words& arguments = {}) {
    return start_run(experiment, arguments).wait();
  }
  Running start_call(const Words& arguments);
  Running start_run(const std::string& experiment, const Words& arguments = {});

  TemporaryFolder home;  // also the current folder, and that of the experiment files
  std::map<std::string, std::string> environment;
  std::string shell_setup = "true";  // runs first, as in "ulimit -f 64"
  // Otherwise it holds the probes of the bundled plugins, where ./dev test has made them.
  bool starts_with_empty_cache = false;

 private:
  int calls_ = 0;
};

// The folder that holds one of the plugins in tests/plugins, as NAME.so.
std::string test_plugin_folder(const std::string& name);

bool contains(const std::string& text, const std::string& part);

// For prose that the program wraps at places that depend on paths and devices.
std::string without_line_breaks(const std::string& text);

}  // namespace testing
