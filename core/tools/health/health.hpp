// Says whether a machine, or a fleet, is healthy. docs/method/health.md has the method.
#pragma once

#include "core/host/protocol/job.hpp"

namespace plugbench::health {

// What each node is asked to do. Its paths are absolute.
struct Request {
  double seconds = 120;
  double timeout_seconds = 120;       // of silence
  std::vector<std::string> backends;  // empty for the CPU and every GPU
  std::optional<std::filesystem::path> soak_file;
  std::vector<std::string> plugin_dirs;
};

struct Invocation {
  Request request;
  Launching launching;
  std::vector<std::string> accepted_folders;
  std::optional<std::filesystem::path> out;
};

// Prints the findings, saves them, and returns the verdict's exit code. Throws Refusal.
int check_health(const Invocation& invocation);

// `PROGRAM internal-health JOB` must call this.
inline constexpr const char* child_command = "internal-health";
int child_main(const std::string& encoded_job);

}  // namespace plugbench::health
