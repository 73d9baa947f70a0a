// Checks an experiment's pins before any plugin is loaded, even by a probe.
#pragma once

#include "core/host/experiment/experiment.hpp"
#include "core/host/plugin/registry.hpp"

namespace plugbench {

// An experiment's `sha256` for a component, which ties it to one build of its plugin file.
struct Pin {
  std::string kind;
  std::string type;  // as typed; empty where the model's default decides
  std::string sha256;
  std::string place;  // as in "mine.yaml:3"
};

// The pins that are sure to hold in some case, whatever the plugins turn out to offer. Each hash
// comes once. Throws Refusal.
std::vector<Pin> read_pins(const std::filesystem::path& file, const Overrides& overrides);

// Throws Refusal unless each hash is that of some file in the search folders. Runs no plugin's
// code, not even in a probe, so read_experiment checks afterwards which file offers the component.
void require_pinned_files(std::span<const Pin> pins, const Search& search);

}  // namespace plugbench
