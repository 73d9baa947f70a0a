#include "core/run/supervisor.hpp"

#include "core/process/files.hpp"
#include "core/run/placement.hpp"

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
  if (outcome.plan) {
    result.config.model = outcome.plan->model;
    result.plan = std::move(outcome.plan);
  }
  if (outcome.status != Status::ok) {
    result.status = outcome.status;
    result.error = std::move(outcome.error);
  } else if (outcome.tuned) {
    result.tuned = std::move(outcome.tuned);
  } else if (outcome.repeat) {
    result.repeats.push_back(std::move(*outcome.repeat));
    if (std::ssize(result.repeats) >= result.config.measure.repeats) {
      result.status = Status::ok;
    }
  }
}

class Rounds {
 public:
  Rounds(Results& results, const Host& host, OutputFolder& output, Observer& observer)
      : results_(results), host_(host), output_(output), observer_(observer) {}

  void run() {
    output_.save(results_);
    placements_ = place_and_tell(results_, host_, output_.path(), observer_);
    output_.save(results_);
    for (const CaseResult& result : results_.cases) {
      folders_.emplace_back(output_.name_case_folder(result.config.id));
    }
    for (bool advanced = true; advanced;) {
      advanced = false;
      for (size_t index = 0; index < results_.cases.size(); ++index) {
        const CaseResult& result = results_.cases[index];
        if (result.status == Status::pending && placements_[index].tunes && !result.tuned) {
          perform(index, Task::tune, "tuning");
        }
        if (result.status == Status::pending) {
          perform(index, Task::measure, "repeat-" + std::to_string(result.repeats.size() + 1));
          advanced = true;
        }
      }
    }
  }

 private:
  void perform(size_t index, Task task, const std::string& stem) {
    CaseResult& result = results_.cases[index];
    const fs::path folder = output_.path() / folders_[index];
    fs::create_directories(folder);
    Job job = placements_[index].job;
    job.task = task;
    if (result.tuned) {
      job.choices = result.tuned->choices;
    }
    if (task == Task::measure && result.repeats.empty()) {
      job.artifact_folder = folder;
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

  static void list_artifacts(CaseResult& result, const fs::path& folder, const fs::path& log) {
    if (!result.repeats.empty()) {
      for (const auto& [name, file] : result.repeats.front().measured.artifacts) {
        result.artifacts[name] = folder / file;
      }
    }
    if (std::error_code error; fs::file_size(log, error) > 0 && !error) {
      result.artifacts["log"] = folder / log.filename();
    }
  }

  // Between workers, and so never before the first.
  void cool_down(double seconds) {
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

  Results& results_;
  const Host& host_;
  OutputFolder& output_;
  Observer& observer_;
  std::vector<Placement> placements_;
  std::vector<fs::path> folders_;
  std::optional<double> rested_since_seconds_;
};

}  // namespace

void run_cases(Results& results, const Host& host, OutputFolder& output, Observer& observer) {
  Rounds(results, host, output, observer).run();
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
