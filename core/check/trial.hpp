// Runs one check in a child process, whose crash or hang is then a finding like any other.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/check/finding.hpp"

namespace plugbench::check {

struct Trial {
  std::filesystem::path program;
  std::filesystem::path job_file;  // in a folder that the check may write to
  std::string kind;
  double timeout_seconds = 0;  // for one call of the plugin
};

// From PLUGBENCH_CHECK_SECONDS. Throws Refusal.
double timeout_seconds();

// A check that gives a digest runs in a second process too, which must give the same. Throws
// Interrupted.
Finding run_trial(const Trial& trial, std::string_view check);

}  // namespace plugbench::check
