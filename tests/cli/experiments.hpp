// Experiment files that run in milliseconds.
#pragma once

#include "tests/support/program.hpp"

namespace testing {

inline constexpr const char* tiny_network = R"(
model: {type: fcn, hidden: [8]}
dataset: {type: synthetic, shape: [6], classes: 3}
device: reference
batch_size: 4
threads: 1
measure: {repeats: 1, warmup_steps: 1, steps: 3}
)";

// Needs with_test_plugin("faulty").
inline constexpr const char* faulty_model = R"(
model: faulty
device: reference
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 3}
)";

inline std::string with(const char* experiment, const std::string& more) {
  return experiment + more;
}

// Gives --set for each assignment.
inline Words setting(const Words& assignments, Words arguments = {}) {
  for (const std::string& assignment : assignments) {
    arguments.insert(arguments.end(), {"--set", assignment});
  }
  return arguments;
}

inline Words with_test_plugin(const std::string& name, const Words& assignments = {}) {
  return setting(assignments, {"--plugin-dir", test_plugin_folder(name)});
}

}  // namespace testing
