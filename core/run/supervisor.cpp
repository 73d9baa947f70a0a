#include "core/run/supervisor.hpp"

#include <algorithm>

#include "core/process/files.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* choices_name = "choices.json";

std::vector<Placement> place_and_tell(Results& results, const Host& host,
                                      const fs::path& scratch_parent, Observer& observer) {
  std::vector<Placement> placements = place_cases(results, host, scratch_parent);
  for (const std::string& note : results.notes) {
    observer.note(note);
  }
  return placements;
}

// Puts into the case whatever the worker found.
void work_on(CaseResult& result, const Job& job, const WorkerFiles& files, const Host& host,
             Observer& observer) {
  Outcome outcome{Status::failed, changed_plugin(job, host.registry)};
  if (outcome.error.empty()) {
    outcome = run_worker(
        host, job, files,
        {[&](const Record& record) { observer.heard(record); }, [&] { observer.tick(); }});
  }
  // A trace plans no evaluation, so its plan is not the one that was timed.
  const bool traces = job.task == Task::trace;
  if (outcome.plan && !traces) {
    result.config.model = outcome.plan->model;
    result.config.dataset = outcome.plan->dataset;
    result.plan = std::move(outcome.plan);
  }
  if (outcome.status != Status::ok) {
    result.status = outcome.status;
    result.error = (traces ? "in the run for the trace: " : "") + outcome.error;
  } else if (outcome.tuned) {
    result.tuned = std::move(outcome.tuned);
  } else if (outcome.repeat && !traces) {
    result.repeats.push_back(std::move(*outcome.repeat));
    if (std::ssize(result.repeats) >= result.config.measure.repeats) {
      result.status = Status::ok;
    }
  }
}

void list_artifacts(CaseResult& result, const fs::path& folder, const fs::path& log) {
  if (!result.repeats.empty()) {
    for (const auto& [name, file] : result.repeats.front().measured.artifacts) {
      result.artifacts[name] = folder / file;
    }
  }
  if (std::error_code error; fs::file_size(log, error) > 0 && !error) {
    result.artifacts["log"] = folder / log.filename();
  }
}

}  // namespace

Supervisor::Supervisor(Results& results, const Host& host, OutputFolder& output, Observer& observer)
    : results_(results), host_(host), output_(output), observer_(observer) {
  output_.save(results_);
  placements_ = place_and_tell(results_, host_, output_.path(), observer_);
  output_.save(results_);
  for (const CaseResult& result : results_.cases) {
    folders_.emplace_back(output_.name_case_folder(result.config.id));
  }
}

void Supervisor::tune(size_t index) {
  const CaseResult& result = results_.cases[index];
  if (result.status == Status::pending && placements_[index].tunes && !result.tuned) {
    Job job = placements_[index].job;
    job.task = Task::tune;
    perform(index, job, "tuning");
  }
}

void Supervisor::repeat(size_t index, Task task) {
  const CaseResult& result = results_.cases[index];
  if (result.status == Status::pending) {
    Job job = placements_[index].job;
    job.task = task;
    if (result.repeats.empty()) {
      job.artifact_folder = output_.path() / folders_[index];
    }
    perform(index, job, "repeat-" + std::to_string(result.repeats.size() + 1));
  }
}

void Supervisor::trace(size_t index) {
  CaseResult& result = results_.cases[index];
  if (result.status != Status::ok || !result.config.trace) {
    return;
  }
  Job job = placements_[index].job;
  job.task = Task::trace;
  job.config.measure.evaluate = false;
  job.config.measure.log_every.reset();
  job.config.weights.save.reset();
  // The components write their artifacts again, and those of the first repeat must stay.
  const ScratchFolder scratch(output_.path());
  job.artifact_folder = scratch.path();
  perform(index, job, "tracing");
  if (result.status == Status::ok) {
    const fs::path file = folders_[index] / trace_file_name;
    fs::create_directories(output_.path() / folders_[index]);
    fs::rename(scratch.path() / trace_file_name, output_.path() / file);
    result.artifacts["trace"] = file;
    output_.save(results_, index);
  }
}

void Supervisor::amend(size_t index, const Case& config) {
  results_.cases[index].config = placements_[index].job.config = config;
}

size_t Supervisor::add_variant(size_t index, const Case& config) {
  const CaseResult& original = results_.cases[index];
  results_.cases.push_back({.config = config, .device = original.device, .tuned = original.tuned});
  placements_.push_back(placements_[index]);
  placements_.back().job.config = config;
  folders_.emplace_back(output_.name_case_folder(config.id));
  output_.save(results_, results_.cases.size() - 1);
  return results_.cases.size() - 1;
}

void Supervisor::perform(size_t index, Job job, const std::string& stem) {
  CaseResult& result = results_.cases[index];
  const Task task = job.task;
  const fs::path folder = output_.path() / folders_[index];
  fs::create_directories(folder);
  if (result.tuned) {
    job.choices = result.tuned->choices;
  }

  observer_.started(results_, index, task);
  if (task == Task::measure) {
    cool_down(result.config.measure.cooldown_seconds);
  }
  const WorkerFiles files(folder / stem);
  work_on(result, job, files, host_, observer_);
  if (task == Task::tune && result.status == Status::oom) {
    // A tuning worker sends no plan, and the plan's figures are what explains this status.
    job.task = Task::plan;
    const ScratchFolder scratch(folder);
    result.plan = run_worker(host_, job, WorkerFiles(scratch.path() / "plan")).plan;
  }
  rested_since_seconds_ = now_seconds();
  observer_.finished();

  list_artifacts(result, folders_[index], files.log);
  if (task == Task::tune && result.tuned) {
    replace_file(folder / choices_name, encode(*result.tuned) + "\n", Durability::power_loss);
    result.artifacts["choices"] = folders_[index] / choices_name;
  }
  output_.save(results_, index);
  // Only now: until the save, the records are the one copy of this repeat on the disk. After a
  // failure they stay, with the job, for whoever looks into it.
  if (result.error.empty()) {
    files.tidy();
    rmdir(folder.c_str());  // fails unless it is empty
  }
}

// Between workers, and so never before the first.
void Supervisor::cool_down(double seconds) {
  if (!rested_since_seconds_ || seconds <= 0) {
    return;
  }
  const double until_seconds = *rested_since_seconds_ + seconds;
  observer_.heard(Progress{"cooling down"});
  while (now_seconds() < until_seconds) {
    observer_.tick();
    host_.signals.wait(std::min(0.25, until_seconds - now_seconds()));
  }
}

void run_cases(Results& results, const Host& host, OutputFolder& output, Observer& observer) {
  Supervisor supervisor(results, host, output, observer);
  while (std::ranges::count(results.cases, Status::pending, &CaseResult::status) != 0) {
    for (size_t index = 0; index < results.cases.size(); ++index) {
      supervisor.tune(index);
      supervisor.repeat(index);
    }
  }
  for (size_t index = 0; index < results.cases.size(); ++index) {
    supervisor.trace(index);
  }
}

void plan_cases(Results& results, const Host& host, Observer& observer) {
  const ScratchFolder scratch(fs::temp_directory_path());
  std::vector<Placement> placements = place_and_tell(results, host, scratch.path(), observer);
  for (size_t index = 0; index < results.cases.size(); ++index) {
    if (results.cases[index].status == Status::pending) {
      Job& job = placements[index].job;
      job.task = Task::plan;
      observer.started(results, index, job.task);
      work_on(results.cases[index], job, WorkerFiles(scratch.path() / "plan"), host, observer);
      observer.finished();
    }
  }
}

}  // namespace plugbench
