// The entry of every process that `health` starts, here or on another node.
#include <algorithm>

#include "core/base/system/process/mpi_environment.hpp"
#include "core/base/text/refusal.hpp"
#include "core/tools/health/duties.hpp"
#include "core/tools/health/node.hpp"

namespace plugbench::health {
namespace {

[[noreturn]] void become_command(const Assignment& assignment) {
  std::vector<std::string> words;
  if (!assignment.collective_file.empty()) {
    words =
        launcher_of(open_component(PB_KIND_COLLECTIVE, collective_name, assignment.collective_file),
                    assignment.processes, assignment.host_file);
  }
  words.insert(words.end(), assignment.command.begin(), assignment.command.end());
  exec_command(std::move(words));
}

// With these, the node's own mpirun would take itself for a part of the job that started the node.
void forget_launcher() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::string_view(*entry).find('='));
    for (const char* prefix : {"OMPI_", "OPAL_", "PMIX_", "PMI_", "PRTE_", "SLURM_", "SLURMD_"}) {
      if (name.starts_with(prefix) && name != "OPAL_PREFIX") {
        names.emplace_back(name);
      }
    }
  }
  std::ranges::for_each(names, [](const std::string& name) { unsetenv(name.c_str()); });
}

void check_own_node(const Request& request) {
  send({.stage = "starting"});
  forget_launcher();
  try {
    const Registry registry = discover(plugin_search(this_program(), request.plugin_dirs));
    check_request(request, registry);
    const Machine machine = read_machine();
    const Signals signals;
    const ScratchFolder folder(std::filesystem::temp_directory_path());
    Stopwatch quiet;
    const NodeFindings found = check_node(
        request, {registry, machine, signals}, folder.path(), [&](const std::string& stage) {
          if (quiet.seconds() > std::min(1.0, request.timeout_seconds / 4)) {
            quiet = Stopwatch();
            send({.stage = stage});
          }
        });
    send({.node = found.node, .checks = found.checks});
  } catch (const Refusal& refusal) {
    send({.checks = {{.name = "setup",
                      .device = whole_node,
                      .verdict = Verdict::inconclusive,
                      .reason = refusal.what()}}});
  }
}

}  // namespace

int child_main(const std::string& encoded_job) {
  const Assignment assignment = decode_assignment(encoded_job);
  if (assignment.parent != 0) {
    die_with_parent(assignment.parent, assignment.duty == Duty::start ? SIGTERM : SIGKILL);
  }
  if (!assignment.ranks.empty() &&
      std::ranges::count(assignment.ranks, read_mpi_place().rank.value_or(0)) == 0) {
    return 0;
  }
  switch (assignment.duty) {
    case Duty::start: become_command(assignment);
    case Duty::identify: send({.identity = own_identity()}); break;
    case Duty::node: check_own_node(assignment.request); break;
    case Duty::compute: check_compute(assignment); break;
    case Duty::transfer: check_transfers(assignment); break;
    case Duty::watch: watch_errors(assignment); break;
    case Duty::allreduce: check_allreduce(assignment); break;
    case Duty::links: check_links(assignment); break;
  }
  send({.is_last = true});
  return 0;
}

}  // namespace plugbench::health
