// From an experiment file and the command line to a list of cases.
#pragma once

#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/experiment/case.hpp"
#include "core/registry/component.hpp"

namespace plugbench {

// Whatever the experiment file, the command line and the option schemas alone can reject.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A model, dataset, optimizer or device that no plugin offers. A broken plugin file may be why.
struct UnknownComponent : Refusal {
  using Refusal::Refusal;
};

struct Overrides {
  std::vector<std::string> set;   // key.path=value
  std::vector<std::string> only;  // key=value
  bool quick = false;
  int32_t default_threads = 1;
};

struct Experiment {
  std::string name;
  std::vector<Case> cases;
};

// Throws Refusal, whose message is printable. Names and ids are valid UTF-8, but otherwise as the
// user typed them. Of two components with one kind and name, the first counts.
Experiment read_experiment(const std::filesystem::path& file, const Overrides& overrides,
                           std::span<const ComponentInfo> components);

}  // namespace plugbench
