// From an experiment file and the command line to a list of cases. outline.hpp reads them into
// layers of settings, and resolve.hpp stacks the layers of each case on the defaults.
#pragma once

#include <functional>

#include "core/host/experiment/catalog.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {

struct Resolved;
// The defaults that depend on the model's file, for a case of which only the model is resolved.
using FileDefaults = std::function<Layer(const Resolved&)>;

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
  NodePointer implied;  // stands for the file's content, where the path is a model's own
  FileDefaults file_defaults;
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
