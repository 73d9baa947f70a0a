#include "core/run/worker_process.hpp"

#include <fcntl.h>

#include "core/process/child.hpp"
#include "core/process/files.hpp"
#include "core/process/variable.hpp"
#include "core/run/transcript.hpp"

namespace plugbench {
namespace {

// Rarely enough to leave the cores to the worker. Its end wakes us at once.
constexpr double poll_seconds = 0.1;

std::map<std::string, std::string> worker_environment(const Case& config) {
  std::map<std::string, std::string> environment{
      {"OMP_NUM_THREADS", std::to_string(config.threads)}};
  // Idle pool threads that spin would take the cores from the loader's threads.
  if (config.pipeline.mode == LoadMode::prefetch && variable("OMP_WAIT_POLICY").empty()) {
    environment["OMP_WAIT_POLICY"] = "passive";
  }
  return environment;
}

}  // namespace

WorkerFiles::WorkerFiles(const std::filesystem::path& stem)
    : job(stem.string() + ".job.json"),
      records(stem.string() + ".records.jsonl"),
      log(stem.string() + ".log") {}

void WorkerFiles::tidy() const {
  std::error_code ignored;
  std::filesystem::remove(job, ignored);
  std::filesystem::remove(records, ignored);
  if (std::filesystem::file_size(log, ignored) == 0) {
    std::filesystem::remove(log, ignored);
  }
}

void WorkerFiles::keep_earlier_log() const {
  if (std::error_code error; std::filesystem::file_size(log, error) == 0 || error) {
    return;
  }
  for (int attempt = 1;; ++attempt) {
    std::filesystem::path kept = log;
    kept.replace_extension("stopped-" + std::to_string(attempt) + ".log");
    if (!std::filesystem::exists(kept)) {
      std::filesystem::rename(log, kept);
      return;
    }
  }
}

Launch worker_launch(const std::filesystem::path& program, const Job& job, const WorkerFiles& files,
                     int log) {
  return {program,
          {worker_command, std::to_string(getpid()), files.job.string()},
          worker_environment(job.config),
          {{STDOUT_FILENO, log}, {STDERR_FILENO, log}}};
}

Outcome run_worker(const Host& host, Job job, const WorkerFiles& files,
                   const WorkerListener& listener) {
  job.record_file = files.records;
  write_job(job, files.job);
  const Descriptor records = open_file(files.records, O_RDWR | O_CREAT | O_TRUNC);
  const Descriptor log = open_file(files.log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);

  const Counters before = read_counters(host.machine);
  const double start_seconds = now_seconds();
  Child child(worker_launch(host.program, job, files, log.get()));
  Transcript transcript(listener.on_record);
  Ending ending;
  for (double advanced_seconds = start_seconds;;) {
    host.signals.wait(poll_seconds);
    const std::optional<Exit> exit = child.poll();
    if (transcript.add(read_available(records, SIZE_MAX))) {
      advanced_seconds = now_seconds();
    }
    ending.timed_out =
        !exit && now_seconds() - advanced_seconds > job.config.measure.timeout_seconds;
    if (exit || ending.timed_out) {
      ending.exit = child.kill();
      break;
    }
    if (listener.on_tick) {
      listener.on_tick();
    }
  }

  const Counters after = read_counters(host.machine);
  ending.out_of_memory = ending.exit.signal == SIGKILL && after.oom_kills > before.oom_kills;
  Outcome outcome = conclude_worker(transcript, job, files, ending);
  if (outcome.repeat) {
    outcome.repeat->disturbance =
        disturbance_between(before, after, now_seconds() - start_seconds, ending.exit.cpu_seconds);
  }
  return outcome;
}

}  // namespace plugbench
