#include "core/host/worker/worker.hpp"

#include "core/base/system/process/crash_handler.hpp"
#include "core/base/system/process/suspension_watch.hpp"
#include "core/base/text/strings.hpp"
#include "core/host/profiling/step_replay.hpp"
#include "core/host/timing/measurement.hpp"

namespace plugbench {
namespace {

// Call it first in a handler. A plugin's error crosses the ABI as a status and a text, so errno is
// the only code that still tells a full or failing disk from other failures.
End end_for(const std::exception& error, bool in_exchange) {
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  const int code = system != nullptr ? system->code().value() : errno;
  End end{Status::failed, error.what()};
  if (in_exchange) {
    end.cause = End::Cause::exchange;
  } else if (code == ENOSPC || code == EDQUOT || code == EFBIG || code == EIO || code == ESTALE ||
             code == EROFS) {
    end.cause = End::Cause::storage;
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {Status::oom, "the host ran out of memory; lower batch_size"};
  }
  const auto* given = dynamic_cast<const pb::Error*>(&error);
  switch (given != nullptr ? given->status() : PB_FAILED) {
    case PB_UNSUPPORTED: end.status = Status::unsupported; break;
    case PB_OUT_OF_MEMORY: end.status = Status::oom; break;
    case PB_DIVERGED: end.status = Status::diverged; break;
    case PB_WRONG: end.status = Status::wrong; break;
    default: break;
  }
  return end;
}

CrashHandler handle_crashes(const Components& all, RecordFile& records) {
  using enum Incident::Kind;
  std::vector<CrashHandler::Suspect> suspects;
  for (const LoadedLibrary& library : loaded_libraries()) {
    std::vector<std::string> names;
    for (const auto* one :
         {&all.model, &all.dataset, &all.optimizer, &all.backend, &all.collective}) {
      if (std::error_code ignored; std::filesystem::equivalent(one->file, library.file, ignored)) {
        names.push_back(one->name);
      }
    }
    if (const std::string culprit = joined(names, " or "); !culprit.empty()) {
      suspects.push_back({library, encode(Incident{crashed, culprit}) + '\n',
                          encode(Incident{exited, culprit}) + '\n'});
    }
  }
  return {std::move(suspects), encode(Incident{signalled}) + '\n',
          [&records](std::string_view line) { records.write_last(line); }};
}

// Asks a back end for its devices and libraries, and opens none of them.
DeviceSurvey survey(const Component& backend) {
  const auto table = backend.table<PbBackendInterface>(PB_BACKEND_ID);
  require_slots(backend.name, {{"count_devices", table.count_devices},
                               {"describe_device", table.describe_device},
                               {"describe_libraries", table.describe_libraries}});
  const auto describe = [&](auto slot, auto... arguments) {
    ReportCollector report;
    call_as(backend.name, slot, arguments..., report.sink());
    return report.properties;
  };
  DeviceSurvey result{table.priority, table.tune != nullptr, table.queues != nullptr};
  result.libraries = describe(table.describe_libraries);
  int32_t count = 0;
  try {
    pb::call(table.count_devices, &count);
    result.unavailable = count < 1 ? "it found no device" : "";
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {  // a broken driver is a failure, not an absent device
      throw pb::Error(backend.name + ": " + error.what(), error.status());
    }
    result.unavailable = error.what();
    return result;
  }
  for (int32_t index = 0; index < count; ++index) {
    result.devices.push_back(describe(table.describe_device, index));
  }
  return result;
}

class Worker {
 public:
  Worker(const Job& job, const Components& components, RecordFile& records, Stopwatch since_start)
      : job_(job), components_(components), records_(records), since_start_(since_start) {}

  void run() {
    try {
      do_task();
      // A plugin that crashes or hangs in closing has not ended well.
      heartbeat_.enter("closing", all_names_);
      timer_.reset();
      soak_.reset();
      replicas_.leave();
      setup_.reset();
      suspension_watch_.reset();
      records_.write(End{});
    } catch (const std::exception& error) {
      const End end = end_for(error, replicas_.failed());
      suspension_watch_.reset();
      // The error goes out before anything closes, since a loader thread may never come back.
      heartbeat_.exit_after(std::chrono::seconds(2));
      records_.write(end);
    }
  }

 private:
  void do_task() {
    replicas_.join(job_);
    if (job_.task == Task::survey) {
      heartbeat_.enter("surveying", components_.backend.name);
      records_.write(survey(components_.backend));
      return;
    }
    const bool measures = job_.task == Task::measure || job_.task == Task::profile;
    if (measures && job_.config.verify && replicas_.rank() == 0) {
      heartbeat_.enter("checking the data", components_.dataset.name);
      const Stopwatch stopwatch;
      data_fault_ = check_samples(components_, job_.config);
      data_check_seconds_ = stopwatch.seconds();
    }
    setup_ = std::make_unique<CaseSetup>(
        WorkerContext{job_, job_.config, components_, records_, heartbeat_, replicas_});
    if (job_.task != Task::tune) {
      records_.write(setup_->plan());
    }
    setup_->check_ahead();
    replicas_.barrier();  // none allocates while another still counts the free memory
    if (measures) {
      records_.write(measure_and_examine());
    } else if (job_.task == Task::trace) {
      records_.write(trace());
    } else if (job_.task == Task::tune) {
      records_.write(setup_->tune());
    } else if (job_.task == Task::load) {
      Repeat repeat = time_loading(*setup_);
      setup_->conclude(repeat);
      records_.write(repeat);
    }
  }

  std::pair<Repeat, PbStep> measure(Tracer* tracer) {
    setup_->prepare();
    timer_ = std::make_unique<StepTimer>(setup_->device, job_.config);
    if (job_.config.measure.soak) {
      soak_ = std::make_unique<Soak>(*setup_);
    }
    const double set_up_seconds = since_start_.seconds() - data_check_seconds_;
    auto [repeat, last_step] = time_steps(*setup_, *timer_, tracer, soak_.get());
    repeat.setup_seconds["compilation"] = setup_->compilation_seconds;
    repeat.setup_seconds["start_up"] = set_up_seconds - setup_->compilation_seconds;
    setup_->finish_weights(repeat);
    setup_->save_outputs(repeat);
    setup_->conclude(repeat);
    for (const LoadedLibrary& library : loaded_libraries()) {
      repeat.loaded_libraries.push_back(library.file);
    }
    return {std::move(repeat), last_step};
  }

  Repeat measure_and_examine() {
    if (job_.task == Task::profile && setup_->model->info().kernels.empty()) {
      throw pb::Unsupported(components_.model.name + ": it lists no kernels to profile");
    }
    auto [repeat, last_step] = measure(nullptr);
    setup_->measure_storage_loss(repeat);
    profile_and_verify(*setup_, last_step, repeat);
    if (soak_) {
      soak_->finish(repeat);
    }
    if (job_.config.verify) {
      if (data_fault_) {
        repeat.unchecked.push_back(*data_fault_);
      }
      repeat.verified = repeat.unchecked.empty();
      repeat.setup_seconds["verification"] += data_check_seconds_;
    }
    return repeat;
  }

  Repeat trace() {
    setup_->observer = std::make_unique<Tracer>(setup_->device, job_.config);
    auto& tracer = static_cast<Tracer&>(*setup_->observer);
    Repeat repeat = measure(&tracer).first;
    if (job_.artifact_folder) {
      std::filesystem::create_directories(*job_.artifact_folder);
      write_chrome_trace(tracer.timeline(setup_->model->info().kernels),
                         *job_.artifact_folder / trace_file_name);
    }
    return repeat;
  }

  const Job& job_;
  const Components& components_;
  RecordFile& records_;
  Stopwatch since_start_;
  std::string all_names_ = job_.task == Task::survey
                               ? components_.backend.name
                               : components_.dataset.name + " or " + components_.step_culprit;
  CrashHandler crash_handler_ = handle_crashes(components_, records_);
  Heartbeat heartbeat_{[this](auto... progress) { records_.write(Progress{progress...}); },
                       [this] { records_.write(Waiting{}); }};
  std::optional<SuspensionWatch> suspension_watch_{
      [this] { records_.write(Incident{Incident::Kind::suspended}); }};
  std::optional<std::string> data_fault_;
  double data_check_seconds_ = 0;
  ReplicaGroup replicas_{components_.collective, heartbeat_};
  // These outlive an error, since releasing them waits for the device.
  std::unique_ptr<CaseSetup> setup_;
  std::unique_ptr<StepTimer> timer_;
  std::unique_ptr<Soak> soak_;
};

void do_job(const Job& job, RecordFile& records) {
  const Stopwatch since_start;
  bool needs_collective = false;
  try {
    Components components = load_components(job, records);
    needs_collective = job.config.replicas > 1 && takes_steps(job.task);
    if (needs_collective) {
      components.collective =
          load_component(PB_KIND_COLLECTIVE, collective_name, job.collective_file, records);
    }
    Worker(job, components, records, since_start).run();
  } catch (const pb::Error& error) {
    records.write(end_for(error, needs_collective));
  }
}

}  // namespace

int worker_main(const std::filesystem::path& job_file) {
  try {
    const Job job = read_job(job_file);
    RecordFile records(job.record_file, Redactor(job.config));
    do_job(job, records);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace plugbench
