#include "core/host/worker_control/replica_monitor.hpp"

#include <fcntl.h>

#include <ctime>
#include <format>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/affinity.hpp"
#include "core/base/system/process/mpi_environment.hpp"
#include "core/base/text/strings.hpp"
#include "core/host/components/components.hpp"
#include "core/host/experiment_schema/redaction.hpp"
#include "core/host/worker_control/record_reader.hpp"

namespace plugbench {
namespace {

using Words = std::vector<std::string>;

Words launcher_words(const Job& job, const std::filesystem::path& folder) {
  Words words = job.launching.command;
  if (!words.empty()) {
    words.insert(words.end(), {"-n", std::to_string(job.config.replicas)});
    return words;
  }
  RecordFile records(folder / "launcher.records.jsonl");
  words =
      launcher_of(load_component(PB_KIND_COLLECTIVE, collective_name, job.collective_file, records),
                  job.config.replicas, job.launching.host_file);
  // A job file has only the names of the variables in its paths.
  std::set<std::string> names = path_variables(job.config);
  std::ranges::move(split(variable(forwarded_variables), ":"), std::inserter(names, names.end()));
  if (!variable(secret_variables).empty()) {
    names.insert(secret_variables);
  }
  for (const std::string& name : names) {
    words.insert(words.end(), {"-x", name});
  }
  return words;
}

// Until the worker or the launcher ends, or this process is asked to.
ExitReport watch_worker(Child& worker, const std::filesystem::path& pause_file,
                        const Machine& machine, const Signals& signals) {
  const pid_t launcher = getppid();
  const double oom_kills = read_counters(machine).oom_kills;
  try {
    watch(signals, {.forward = [&](int signal) { worker.send(signal); }}, [&](bool) {
      if (!read_if_present(pause_file).empty()) {
        worker.send(SIGSTOP);
      }
      return worker.poll() || getppid() != launcher ? Activity::finished : Activity::idle;
    });
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the report says so
  }
  const std::optional<Exit> ended = worker.poll();
  const Exit exit = ended.value_or(Exit{});
  const double own_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return {.exit = exit,
          .out_of_memory = exit.signal == SIGKILL && read_counters(machine).oom_kills > oom_kills,
          .stopped = !ended,
          .suspended = !ended && worker.is_suspended(),
          .use = {machine.host, machine.allowed_cpus, exit.cpu_seconds + own_seconds}};
}

}  // namespace

void launcher_main(pid_t parent, const std::filesystem::path& folder) {
  die_with_parent(parent, SIGTERM);
  Words words = launcher_words(read_job(WorkerFiles{folder / "0"}.job), folder);
  words.insert(words.end(), {this_program().string(), monitor_command, folder.string()});
  exec_command(std::move(words));
}

int monitor_main(const std::filesystem::path& folder) {
  const Signals signals;
  const auto [rank, place, places, all] = read_mpi_place();
  if (!rank) {
    throw std::runtime_error("the launcher gave this process no rank; use mpirun or srun");
  }
  const WorkerFiles files{folder / std::to_string(*rank)};
  Machine machine = read_machine();
  if (!std::filesystem::exists(files.job)) {
    throw std::runtime_error(std::format(
        "replica {} cannot see {} on {}; give --out a folder that all the machines share", *rank,
        files.job.string(), machine.host));
  }
  const Job job = read_job(files.job);
  // With a launcher of the user's own, binding replicas to cores is up to that launcher.
  if (job.launching.command.empty() && place && places) {
    keep_to_share(machine, *place, *places, job.config.threads);
    machine = read_machine();
  }
  const Descriptor log = open_file(files.log, O_WRONLY | O_CREAT | O_APPEND);
  Child worker(worker_launch(job, files, log.get()));
  const ExitReport report = watch_worker(worker, folder / pause_file_name, machine, signals);
  // Before the worker is killed, which can take longer than the launcher waits.
  replace_file(files.exit, encode_message(report), Durability::process_crash);
  return report.stopped || !report.exit.clean() ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace plugbench
