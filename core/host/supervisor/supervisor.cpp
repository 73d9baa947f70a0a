#include "core/host/supervisor/supervisor.hpp"

#include <plugbench/abi/inputs.h>

#include <algorithm>
#include <ranges>

#include "core/base/system/files/log_file.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/base/text/units.hpp"
#include "core/host/experiment_schema/redaction.hpp"
#include "core/host/results/results_file.hpp"
#include "core/host/results/summary.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

Outcome run_observed(const RunContext& context, const Job& job, const WorkerFiles& files,
                     Observer& observer, const std::function<void()>& on_tick) {
  if (std::string change = changed_plugin(job, context.registry); !change.empty()) {
    return {.status = Status::failed, .error = std::move(change), .outside_cause = true};
  }
  const auto on_restart = [&] {
    observer.note(job.config.id + ": " + files.stem.filename().string() +
                  " was suspended, and is taken again");
  };
  const Redactor redactor(job.config);
  const RedactedLogs logs(redactor, files.log);
  Outcome outcome =
      run_job(context, job, files,
              {[&](const Record& record) { observer.heard(record); }, on_tick, on_restart});
  outcome.error = redactor.redacted(outcome.error);  // it may quote the log
  return outcome;
}

// Ends a case that has all its repeats, or that has missed its target too often to go on.
void settle_status(CaseResult& result) {
  const int64_t wanted = result.config.measure.repeats;
  const int64_t done = std::ssize(result.repeats);
  const int64_t missed = std::ranges::count_if(result.repeats, missed_target);
  if (missed > dropped_at_each_end(wanted)) {
    const std::string count = count_text(missed) + " of " + counted(done, "repeat");
    result.status = Status::missed_target;
    result.error = (wanted == 1 ? "" : count + " did not arrive; in the last, ") +
                   result.repeats.back().unmeasured.at(target_seconds_key) +
                   "; allow more measure.epochs, steps or seconds";
  } else if (done >= wanted) {
    result.status = Status::ok;
  }
}

void add_outcome(CaseResult& result, Task task, Outcome outcome) {
  // A trace plans no evaluation, so its plan is not the one that was timed.
  const bool traces = task == Task::trace;
  if (outcome.plan && !traces) {
    result.config.model = outcome.plan->model;
    result.config.dataset = outcome.plan->dataset;
    result.plan = std::move(outcome.plan);
  }
  if (outcome.status != Status::ok) {
    result.status = outcome.status;
    result.error = (traces ? "in the run for the trace: " : "") + outcome.error;
  } else if (outcome.repeat && !traces) {
    result.repeats.push_back(std::move(*outcome.repeat));
    settle_status(result);
  }
}

bool needs_trace(const CaseResult& result) {
  return result.status == Status::ok && result.config.trace && !result.artifacts.contains("trace");
}

// A roofline, once measured, is passed on to every later repeat that would find the same.
std::optional<Roof> known_roof(const Results& results, const Case& config) {
  const auto key = [](const Case& of) {
    return std::tuple(of.threads, of.replicas, of.devices, of.precision, of.device.backend,
                      of.device.index, of.phase == PB_PHASE_GENERATE);
  };
  for (const CaseResult& other : results.cases) {
    if (!other.repeats.empty() && other.repeats.back().roof && key(other.config) == key(config)) {
      return other.repeats.back().roof;
    }
  }
  return std::nullopt;
}

// None for a case that names no metric, weights, outputs or files, unless its model lists inputs
// that must fit it. Cases with the same key pass or fail the early check alike, so one worker
// serves a sweep over seeds, batch sizes or optimizers.
std::optional<std::string> early_check_key(const Case& config, std::span<const CaseResult> earlier,
                                           const Registry& registry) {
  const Weights& weights = config.weights;
  // A case may start from the weights that an earlier case of the same run has yet to save.
  const auto saves_them = [name = weights.load.value_or("").filename()](const CaseResult& other) {
    return other.config.weights.save == name.string();
  };
  if (std::error_code ignored; weights.load && !fs::exists(*weights.load, ignored) &&
                               std::ranges::any_of(earlier, saves_them)) {
    return std::nullopt;
  }
  Case checked{.model = {.type = config.model.type},
               .dataset = config.dataset,
               .phase = config.phase,
               .measure = config.measure,
               .weights = weights,
               .outputs = config.outputs};
  const std::optional<Target>& target = config.measure.until;
  const auto has_path = [](const ComponentInfo* component, uint64_t flags) {
    return component != nullptr &&
           std::ranges::any_of(component->options, [flags](const OptionSchema& option) {
             return option.type == PB_VALUE_PATH && (option.flags & flags) == flags;
           });
  };
  const ComponentInfo* model = registry.find(PB_KIND_MODEL, config.model.type);
  const bool lists_inputs =
      model != nullptr && std::ranges::count(model->interfaces, PB_INPUTS_ID) != 0;
  if (weights.load || weights.save || config.outputs.save || (target && target->metric != "loss") ||
      has_path(model, PB_OPTION_REQUIRED) || lists_inputs) {
    checked.model = config.model;  // its options decide its weights, its inputs and its metrics
  } else if (!has_path(registry.find(PB_KIND_DATASET, config.dataset.type), 0)) {
    return std::nullopt;
  }
  return dump_exact(config_to_json(checked));
}

// Summarising after each of very many repeats would take quadratic time, so it waits for a save.
bool summary_waits(const CaseResult& result) {
  return result.status == Status::pending && result.repeats.size() > 100;
}

}  // namespace

Supervisor::Supervisor(Results& results, const RunContext& context, OutputFolder& output,
                       Observer& observer, Journal* journal)
    : results_(results),
      context_(context),
      output_(output),
      observer_(observer),
      journal_(journal),
      file_(output.results_file(), [&results, &context] {
        for (CaseResult& result : results.cases) {
          if (summary_waits(result)) {
            summarize(result, context.machine);
          }
        }
        return results_text(results);
      }) {
  for (CaseResult& result : results.cases) {
    summarize(result, context.machine);
  }
  const bool resumes = journal != nullptr && journal->holds_a_run();
  if (!resumes) {
    file_.changed();
  }
  placements_ = place_cases(results, context, output.path());
  std::ranges::for_each(results.notes, [&](const std::string& note) { observer.note(note); });
  for (size_t index = 0; !resumes && index < placements_.size(); ++index) {
    placements_[index].folder = output.take_name(results.cases[index].config.id);
  }
  // Not for the trials of `diagnose`, which must not find their files in the page cache.
  if (journal != nullptr || !results.quick) {
    InputFiles& inputs = inputs_.emplace(results, context);
    if (resumes) {
      replay(journal->resume(results, placements_, inputs));
      observer.note(journal->finish_resuming(results));
    } else if (journal != nullptr) {
      journal->begin(results, placements_, inputs);
    }
  }
  file_.changed();
  file_.flush();
}

Supervisor::~Supervisor() {
  try {
    file_.flush();
  } catch (const std::exception& fault) {
    observer_.note(std::string("the last results are not saved: ") + fault.what());
  }
}

// Rebuilds the results of the earlier run.
void Supervisor::replay(std::vector<JournalEntry> entries) {
  for (JournalEntry& entry : entries) {
    enter(std::move(entry));
  }
  for (size_t index = 0; index < results_.cases.size(); ++index) {
    CaseResult& result = results_.cases[index];
    if (fs::exists(folder_of(index) / trace_file_name)) {
      result.artifacts["trace"] = placements_[index].folder / trace_file_name;
    }
    summarize(result, context_.machine);
  }
  set_scaling_efficiencies(results_.cases);
}

Job Supervisor::job_for(size_t index, Task task) const {
  Job job = placements_[index].job;
  job.task = task;
  if (const std::optional<Tuned>& tuned = results_.cases[index].tuned) {
    job.choices = tuned->choices;
  }
  return job;
}

void Supervisor::check_early(size_t first) {
  std::set<std::string> passed;
  for (size_t index = first; index < results_.cases.size(); ++index) {
    const CaseResult& result = results_.cases[index];
    const std::optional<std::string> key =
        early_check_key(result.config, std::span(results_.cases).first(index), context_.registry);
    if (result.status != Status::pending || !result.repeats.empty() || !key ||
        passed.contains(*key)) {
      continue;
    }
    Job job = job_for(index, Task::plan);
    job.artifact_folder = folder_of(index);
    perform(index, job, "checking");
    if (result.status == Status::pending) {
      passed.insert(*key);
    } else {
      observer_.note(result.config.id + " will not run: " + result.error);
    }
  }
}

void Supervisor::tune(size_t index) {
  const CaseResult& result = results_.cases[index];
  if (result.status == Status::pending && placements_[index].tunes && !result.tuned) {
    perform(index, job_for(index, Task::tune), "tuning");
  }
}

void Supervisor::repeat(size_t index, Task task) {
  if (results_.cases[index].status == Status::pending) {
    measure(index, task);
  }
}

void Supervisor::add_repeat(size_t index) {
  if (results_.cases[index].status == Status::ok) {
    adds_repeats_ = true;
    measure(index, Task::measure);
  }
}

void Supervisor::measure(size_t index, Task task) {
  const CaseResult& result = results_.cases[index];
  const size_t done = result.repeats.size();
  Job job = job_for(index, task);
  job.config.verify = job.config.verify && (done == 0 || job.config.measure.soak);
  job.config.seed += job.config.measure.until ? done : 0;
  job.roof = known_roof(results_, job.config);
  job.measures_roof = !results_.quick;
  if (std::ranges::all_of(result.repeats, missed_target)) {
    job.artifact_folder = folder_of(index);
  }
  perform(index, job, "repeat-" + std::to_string(done + 1));
}

void Supervisor::trace(size_t index) {
  CaseResult& result = results_.cases[index];
  if (!needs_trace(result)) {
    return;
  }
  Job job = job_for(index, Task::trace);
  job.config.measure.evaluate = false;
  job.config.measure.until.reset();
  job.config.measure.log_every.reset();
  job.config.weights.save.reset();
  job.config.outputs.save.reset();
  // The components write their artifacts again, and those of the first repeat must stay.
  const ScratchFolder scratch(output_.path());
  job.artifact_folder = scratch.path();
  perform(index, job, "tracing");
  if (result.status == Status::ok) {
    fs::create_directories(folder_of(index));
    fs::rename(scratch.path() / trace_file_name, folder_of(index) / trace_file_name);
    result.artifacts["trace"] = placements_[index].folder / trace_file_name;
    save(index);
  }
}

void Supervisor::set_tuning(size_t index, const std::optional<Tuned>& tuned) {
  if (tuned && journal_ != nullptr) {
    journal_->append(encode_message(JournalEntry{index, Task::tune, "tuning", {.tuned = tuned}}));
  }
  keep_tuning(index, tuned);
}

void Supervisor::keep_tuning(size_t index, const std::optional<Tuned>& tuned) {
  results_.cases[index].tuned = tuned;
  if (tuned) {
    const fs::path file = placements_[index].folder / "choices.json";
    fs::create_directories(folder_of(index));
    replace_file(output_.path() / file, encode_message(*tuned) + "\n", Durability::power_loss);
    results_.cases[index].artifacts["choices"] = file;
  }
}

void Supervisor::set_config(size_t index, const Case& config) {
  results_.cases[index].config = placements_[index].job.config = config;
}

size_t Supervisor::add_variant(size_t index, const Case& config) {
  const CaseResult& original = results_.cases[index];
  results_.cases.push_back({.config = config, .device = original.device, .tuned = original.tuned});
  summarize(results_.cases.back(), context_.machine);
  Placement& placement = placements_.emplace_back(placements_[index]);
  placement.job.config = config;
  placement.folder = output_.take_name(config.id);
  save(results_.cases.size() - 1);
  return results_.cases.size() - 1;
}

void Supervisor::give_up(size_t index, const std::string& error) {
  add_outcome(results_.cases[index], Task::measure, {Status::failed, error});
  save(index);
}

void Supervisor::take_turn_after(Supervisor& other) {
  other_run_ = &other;
  rested_since_seconds_ = std::max(rested_since_seconds_, other.rested_since_seconds_);
}

void Supervisor::perform(size_t index, Job job, const std::string& stem) {
  CaseResult& result = results_.cases[index];
  const Task task = job.task;
  const fs::path folder = folder_of(index);
  fs::create_directories(folder);
  observer_.started(results_, index, task);
  if (task == Task::measure || task == Task::profile) {
    cool_down(result.config.measure.cooldown_seconds);
  }
  const WorkerFiles files{folder / stem};
  rotate_log(files.log, "stopped");
  Outcome outcome = run_observed(context_, job, files, observer_, [this, waited = Stopwatch()] {
    observer_.tick();
    save_during(waited.seconds());
  });
  if (task == Task::tune && outcome.status == Status::oom) {
    // A tuning worker sends no plan, and the plan's figures are what explains this status.
    job.task = Task::plan;
    outcome.plan = run_job(context_, job, {ScratchFolder(folder).path() / "plan"}).plan;
  }
  if (task != Task::plan) {
    rested_since_seconds_ = now_seconds();
  } else if (outcome.status == Status::ok) {
    outcome = {};  // the plan that counts is the one with the tuning's choices
  }
  const InputFiles::Check check = inputs_ ? inputs_->check(index) : InputFiles::Check();
  if (!check.changed.empty()) {
    outcome = {Status::failed,
               "the file of '" + check.changed +
                   "' changed during the run, so repeats would do different work",
               true};
  }
  if (check.revised && inputs_ && journal_ != nullptr) {
    journal_->set_inputs(*inputs_);
  }

  JournalEntry entry{index, task, stem, std::move(outcome)};
  const std::string line = encode_message(entry);
  if (journal_ != nullptr && !entry.outcome.outside_cause) {
    journal_->append(line);
  }
  enter(std::move(entry));
  if (!summary_waits(result)) {
    summarize(result, context_.machine);
  }
  observer_.finished();
  save(index, line.size());
  // After a failure the job and its records stay, for whoever looks into it.
  if (std::error_code ignored; result.error.empty()) {
    fs::remove(files.job, ignored);
    fs::remove(files.records, ignored);
    if (!has_content(files.log)) {
      fs::remove(files.log, ignored);
    }
    rmdir(folder.c_str());  // fails unless it is empty
  }
}

// Puts into the case whatever a worker found. A resumed run rebuilds its cases through this alone.
void Supervisor::enter(JournalEntry entry) {
  CaseResult& result = results_.cases[entry.index];
  const fs::path& folder = placements_[entry.index].folder;
  if (entry.outcome.tuned) {
    keep_tuning(entry.index, entry.outcome.tuned);
  }
  add_outcome(result, entry.task, std::move(entry.outcome));
  if (inputs_ && result.plan && !results_.quick) {
    result.data_fingerprints = inputs_->data_fingerprints(entry.index);
  }
  if (!result.repeats.empty()) {
    for (const auto& [name, file] : reported_repeat(result.repeats).artifacts) {
      result.artifacts[name] = folder / file;
    }
  }
  if (const WorkerFiles files{folder / entry.stem}; has_content(output_.path() / files.log)) {
    result.artifacts["log"] = files.log;
  }
}

void Supervisor::save(size_t index, size_t new_bytes) {
  if (results_.cases[index].status != Status::pending) {
    set_scaling_efficiencies(results_.cases);
  }
  file_.changed(new_bytes);
  if (!adds_repeats_ && !any_pending(results_) &&
      std::ranges::none_of(results_.cases, needs_trace)) {
    file_.flush();
  }
}

void Supervisor::save_during(double wait_seconds) {
  file_.flush_during(wait_seconds);
  if (other_run_ != nullptr) {
    other_run_->file_.flush_during(wait_seconds);
  }
}

// Between workers, and so never before the first.
void Supervisor::cool_down(double seconds) {
  if (!rested_since_seconds_ || seconds <= 0) {
    return;
  }
  const double until_seconds = *rested_since_seconds_ + seconds;
  observer_.heard(Progress{"cooling down"});
  save_during(seconds);
  while (now_seconds() < until_seconds) {
    observer_.tick();
    context_.signals.wait(std::min(0.25, until_seconds - now_seconds()));
  }
}

bool any_pending(const Results& results) {
  return std::ranges::count(results.cases, Status::pending, &CaseResult::status) != 0;
}

void plan_cases(Results& results, const RunContext& context, Observer& observer) {
  const ScratchFolder scratch(fs::temp_directory_path());
  Placements placements = place_cases(results, context, scratch.path());
  std::ranges::for_each(results.notes, [&](const std::string& note) { observer.note(note); });
  for (size_t index = 0; index < results.cases.size(); ++index) {
    if (CaseResult& result = results.cases[index]; result.status == Status::pending) {
      Job& job = placements[index].job;
      job.task = Task::plan;
      observer.started(results, index, job.task);
      add_outcome(result, job.task,
                  run_observed(context, job, {scratch.path() / "plan"}, observer,
                               [&] { observer.tick(); }));
      summarize(result, context.machine);
      observer.finished();
    }
  }
}

}  // namespace plugbench
