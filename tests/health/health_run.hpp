// Runs `plugbench health` for a test. Its verdicts on speed depend on the other tests, so a test
// looks at single checks.
#pragma once

#include <algorithm>

#include "core/base/system/files/io.hpp"
#include "tests/support/program.hpp"

namespace testing {

// NOLINTNEXTLINE(bugprone-exception-escape): the destructor of a JSON value may allocate
struct HealthRun : Finished {
  HealthRun(Program& program, const std::string& name, Words arguments) {
    const std::filesystem::path out_folder = program.home.path() / name;
    if (std::ranges::count(arguments, "--seconds") == 0) {
      arguments.insert(arguments.begin(), {"--seconds", "1"});
    }
    arguments.insert(arguments.begin(), {"health", "--out", out_folder});
    static_cast<Finished&>(*this) = program.call(arguments);
    folder = out_folder;
    results = Json::parse(plugbench::read_if_present(folder / "health.json"), nullptr, false);
  }

  // Null if there is none.
  [[nodiscard]] Json check(const std::string& device, const std::string& name,
                           const std::string& variant = "") const {
    for (const Json& one : results.at("checks")) {
      if (one.at("device") == device && one.at("name") == name &&
          one.at("variant").get<std::string>().starts_with(variant)) {
        return one;
      }
    }
    return nullptr;
  }
  [[nodiscard]] std::string summary() const { return results.at("summary"); }
};

}  // namespace testing
