#include "core/host/worker_control/run_job.hpp"

#include <fcntl.h>

#include <algorithm>
#include <format>
#include <fstream>

#include "core/base/system/files/io.hpp"
#include "core/base/system/files/log_file.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/base/text/units.hpp"
#include "core/host/worker_control/record_reader.hpp"
#include "core/host/worker_control/replica_monitor.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

// When one replica fails, the others fail for want of it. The cause is the one that ranks highest.
enum class Fault { none, lost_the_others, exited, vanished, killed, own_error };

// One worker, as its files show it.
struct Worker {
  // Returns whether its work has advanced.
  bool catch_up(const JobListener& listener) {
    // First, so that the records are complete if it is there.
    if (is_replica && !report && has_content(files.exit)) {
      try {
        report = decode_message<ExitReport>(read_if_present(files.exit));
      } catch (const JsonError&) {  // NOLINT(bugprone-empty-catch): a damaged report counts as none
      }
    }
    bool advanced = false;
    for (const std::string& line : lines.read_lines()) {
      advanced = records.add(line, listener) || advanced;
    }
    return advanced;
  }

  [[nodiscard]] bool started() const { return lines.has_read(); }
  [[nodiscard]] bool finished() const { return records.end && report && !report->stopped; }
  [[nodiscard]] bool suspended() const {
    return records.suspended || (report && report->suspended);
  }

  [[nodiscard]] Fault fault(bool launcher_is_gone) const {
    if (records.end && records.end->status != Status::ok) {
      return records.end->cause == End::Cause::exchange ? Fault::lost_the_others : Fault::own_error;
    }
    if (!report) {
      return launcher_is_gone && started() ? Fault::vanished : Fault::none;
    }
    if (report->stopped || (records.end && report->exit.clean())) {
      return Fault::none;
    }
    return report->exit.signal != 0 ? Fault::killed : Fault::exited;
  }

  [[nodiscard]] std::string title() const {
    const bool remote = job.launching.host_file || !job.launching.command.empty();
    return std::format("replica {} of {}{}", job.rank, job.config.replicas,
                       remote && report ? " on " + report->use.host : "");
  }

  [[nodiscard]] Outcome conclude(bool timed_out) const {
    // A monitor leaves no report only when it is killed, which also kills its worker.
    ExitReport seen = report.value_or(ExitReport{{0, SIGKILL}});
    seen.timed_out = timed_out;
    seen.disk_full = disk_is_full(files.records);
    Outcome outcome = records.conclude(job, seen, file_tail(files.log));
    if (is_replica && !outcome.error.empty()) {
      outcome.error = title() + ": " + outcome.error;
    }
    return outcome;
  }

  Job job;
  WorkerFiles files;
  bool is_replica = false;
  LineReader lines{files.records};
  RecordReader records;
  std::optional<ExitReport> report;
};

using Workers = std::vector<Worker>;

// Writes each worker's job, and makes its other files empty. A lone worker has no `folder`.
Workers prepare_workers(Job job, const WorkerFiles& files, const fs::path& folder) {
  const bool replicas = !folder.empty();
  Workers workers;
  for (; job.rank < (replicas ? job.config.replicas : 1); ++job.rank) {
    const WorkerFiles own = replicas ? WorkerFiles{folder / std::to_string(job.rank)} : files;
    job.record_file = own.records;
    write_job(job, own.job);
    open_file(own.records, O_WRONLY | O_CREAT | O_TRUNC);
    open_file(own.log, O_WRONLY | O_CREAT | O_TRUNC);
    workers.push_back({job, own, replicas});
    job.artifact_folder.reset();
  }
  return workers;
}

const Worker* culprit_among(const Workers& replicas, bool launcher_is_gone) {
  const auto fault = [&](const Worker& replica) { return replica.fault(launcher_is_gone); };
  const Worker& worst = *std::ranges::max_element(replicas, {}, fault);
  return fault(worst) != Fault::none ? &worst : nullptr;
}

// The replicas that hold the others up.
std::vector<const Worker*> silent_among(const Workers& replicas) {
  constexpr double recent_seconds = 1;  // several of its signs of life may have been missed
  std::vector<const Worker*> silent;
  for (const Worker& replica : replicas) {
    const std::optional<double> waited = replica.records.waiting_at_seconds;
    if (!replica.finished() && (!waited || now_seconds() - *waited >= recent_seconds)) {
      silent.push_back(&replica);
    }
  }
  return silent;
}

Outcome conclude_hang(const Workers& replicas, const std::vector<const Worker*>& silent,
                      const std::string& launcher_output) {
  if (!silent.empty() && silent.front()->started()) {
    Outcome outcome = silent.front()->conclude(true);
    for (size_t i = 1; i < std::min<size_t>(silent.size(), 8); ++i) {
      outcome.error += "\n" + silent[i]->title() + " was silent too";
    }
    return outcome;
  }
  Outcome outcome = replicas.front().conclude(true);
  outcome.error = std::format(
      "no progress for {} s: {}{}", exact_text(replicas.front().job.config.measure.timeout_seconds),
      silent.empty()
          ? "every replica waits for the others; check the links between them, and their devices"
          : silent.front()->title() + " never started",
      output_tail(launcher_output));
  return outcome;
}

Outcome conclude_replicas(const Workers& replicas, const Exit& launcher,
                          const std::string& launcher_output) {
  if (const Worker* culprit = culprit_among(replicas, true)) {
    Outcome outcome = culprit->conclude(false);
    // With no replica at fault, it was the network or the launcher.
    outcome.outside_cause = outcome.outside_cause || culprit->fault(true) == Fault::lost_the_others;
    return outcome;
  }
  if (!launcher.clean() || !std::ranges::all_of(replicas, &Worker::finished)) {
    return {
        .status = Status::failed,
        .error = std::format("the launcher {} with {} of {} replicas started{}", describe(launcher),
                             std::ranges::count_if(replicas, &Worker::started), replicas.size(),
                             output_tail(launcher_output)),
        .outside_cause = true};
  }
  for (const Worker& replica : replicas) {
    if (Outcome outcome = replica.conclude(false); outcome.status != Status::ok) {
      return outcome;
    }
  }
  return replicas.front().conclude(false);
}

Launch launcher_launch(const fs::path& folder, int log) {
  // For the launcher to stop its processes, on the other machines too, and to remove their files.
  constexpr double grace_seconds = 5;
  // It exists from the start, since a network file system remembers for long that a file is absent.
  open_file(folder / pause_file_name, O_WRONLY | O_CREAT);
  return {this_program(),
          {launcher_command, std::to_string(getpid()), folder.string()},
          {},
          {{STDOUT_FILENO, log}, {STDERR_FILENO, log}},
          grace_seconds};
}

// Gives nothing if the job was suspended.
std::optional<Outcome> attempt_job(const RunContext& context, Job job, const WorkerFiles& files,
                                   const JobListener& listener) {
  const bool replicas = job.config.replicas > 1 && takes_steps(job.task);
  const fs::path folder = replicas ? files.stem.string() + ".replicas" : "";
  if (replicas) {
    fs::remove_all(folder);
    fs::create_directory(folder);
    job.launching = context.launching;
  }
  Workers workers = prepare_workers(job, files, folder);
  const Descriptor log = open_file(files.log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);

  const Counters before = read_counters(context.machine);
  const Stopwatch stopwatch;
  Child child(replicas ? launcher_launch(folder, log.get()) : worker_launch(job, files, log.get()));
  const auto forward = [&](int signal) {
    if (replicas) {
      std::ofstream(folder / pause_file_name) << "stop";
    } else {
      child.send(signal);
    }
  };
  bool suspended = false;
  const auto catch_up = [&] {
    bool advanced = false;
    for (Worker& worker : workers) {
      advanced = worker.catch_up(worker.job.rank == 0 ? listener : JobListener()) || advanced;
      suspended = suspended || worker.suspended();
    }
    return advanced;
  };
  const auto look = [&](bool we_were_suspended) {
    suspended = suspended || we_were_suspended;
    const bool ended = child.poll().has_value();
    const bool advanced = catch_up();
    // While someone holds the child stopped, a new one would take the cores that they freed.
    if (ended || (suspended && !child.is_suspended()) ||
        (replicas && culprit_among(workers, false) != nullptr)) {
      return Activity::finished;
    }
    listener.on_tick();
    return advanced ? Activity::progress : Activity::idle;
  };
  const bool timed_out =
      !watch(context.signals,
             {.timeout_seconds = job.config.measure.timeout_seconds, .forward = forward}, look);
  suspended = suspended || (timed_out && child.is_suspended());
  const std::vector<const Worker*> silent = silent_among(workers);
  const Exit exit = child.kill();
  const Counters after = read_counters(context.machine);
  const double seconds = stopwatch.seconds();
  catch_up();
  if (suspended) {
    return std::nullopt;
  }

  Outcome outcome;
  std::vector<CpuUse> uses;
  if (replicas) {
    const std::string output = read_if_present(files.log);
    outcome = timed_out ? conclude_hang(workers, silent, output)
                        : conclude_replicas(workers, exit, output);
    bool logged = true;
    for (const Worker& replica : workers) {
      uses.push_back(replica.report.value_or(ExitReport{}).use);
      const std::string own = read_if_present(replica.files.log);
      logged = (own.empty() || write_all(log.get(), replica.title() + ":\n" + own)) && logged;
    }
    if (outcome.status == Status::ok && logged) {
      fs::remove_all(folder);
    }
  } else {
    workers[0].report = {exit, exit.signal == SIGKILL && after.oom_kills > before.oom_kills};
    outcome = workers[0].conclude(timed_out);
  }
  if (outcome.repeat) {
    record_disturbance(outcome.repeat->disturbance, before, after, seconds, exit.cpu_seconds, uses,
                       context.machine.host, job.config.threads);
  }
  return outcome;
}

}  // namespace

Launch worker_launch(const Job& job, const WorkerFiles& files, int log) {
  Launch launch{this_program(),
                {worker_command, std::to_string(getpid()), files.job.string()},
                {{"OMP_NUM_THREADS", std::to_string(job.config.threads)}},
                {{STDOUT_FILENO, log}, {STDERR_FILENO, log}}};
  // Idle pool threads that spin would take the cores from the loader's threads. They still spin for
  // about 0.1 ms, since waking one takes longer than many a kernel of decoding.
  if (job.config.pipeline.mode == LoadMode::prefetch && variable("OMP_WAIT_POLICY").empty() &&
      variable("GOMP_SPINCOUNT").empty()) {
    launch.environment["OMP_WAIT_POLICY"] = "passive";
    launch.environment["GOMP_SPINCOUNT"] = "5000";
  }
  return launch;
}

Outcome run_job(const RunContext& context, const Job& job, const WorkerFiles& files,
                const JobListener& listener) {
  constexpr int most_attempts = 10;
  for (int attempts = 0; attempts < most_attempts; ++attempts) {
    if (attempts > 0) {
      listener.on_restart();
    }
    if (std::optional<Outcome> outcome = attempt_job(context, job, files, listener)) {
      return std::move(*outcome);
    }
  }
  return {
      .status = Status::failed,
      .error = std::format("the worker was stopped or suspended in each of {} attempts, so none "
                           "can count; run it where nothing pauses it, or shorten it",
                           most_attempts),
      .outside_cause = true};
}

}  // namespace plugbench
