// From an experiment file and the command line to a list of cases.
#pragma once

#include <filesystem>
#include <functional>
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
  bool replicas_share_threads = true;  // those on one machine divide the default among them
  int32_t machines = 1;
  // key.path=value, for side B of `ab`: over all else, and with no effect on the ids or on `only`.
  std::vector<std::string> side_b;
  // Names the GPUs, as in "cuda:0", for `device: all`. With none, such a case keeps that device.
  std::function<std::vector<std::string>()> gpus;
};

// The most that one machine gets, when they are dealt in turn.
constexpr int64_t replicas_per_machine(int64_t replicas, int64_t machines) {
  return (replicas + machines - 1) / machines;
}

struct Experiment {
  std::string name;
  std::vector<Case> cases;
};

// Throws Refusal, whose message is printable. Names and ids are valid UTF-8, but otherwise as the
// user typed them. Of two components with one kind and name, the first counts.
Experiment read_experiment(const std::filesystem::path& file, const Overrides& overrides,
                           std::span<const ComponentInfo> components);

struct Pin {
  std::string kind;
  std::string type;  // as typed; empty where the model's default decides
  std::string sha256;
  std::string place;  // as in "mine.yaml:3"
};

// The pins that are sure to hold in some case, whatever the plugins turn out to offer. Each hash
// comes once. Throws Refusal.
std::vector<Pin> read_pins(const std::filesystem::path& file, const Overrides& overrides);

}  // namespace plugbench
