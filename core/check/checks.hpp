// The checks that run a plugin's code, each in a process of its own.
#pragma once

#include <span>
#include <string_view>

#include "core/check/finding.hpp"
#include "core/worker/components.hpp"
#include "core/worker/job.hpp"

namespace plugbench::check {

// The component under test and, for a model, those that it runs with.
struct Subject {
  Case config;
  Components components;
  std::filesystem::path scratch_folder;
};

struct Check {
  std::string_view name;
  // May also end the process with `fail`, or let a plugin's pb::Error through.
  Finding (*run)(const Subject&);
  // An earlier check, whose failure would make this one meaningless. One that needs none also runs
  // when the component lacks an option, or its dataset.
  std::string_view needs;
};

// In the order that they run. None for a kind whose interface is a draft, or unknown.
std::span<const Check> checks_of(std::string_view kind, bool is_network);

std::span<const Check> dataset_checks();
std::span<const Check> optimizer_checks();
std::span<const Check> network_checks();
std::span<const Check> whole_model_checks();

}  // namespace plugbench::check
