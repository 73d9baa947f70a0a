#include "core/host/data_loader/data_loader.hpp"

#include <format>
#include <plugbench/context.hpp>

namespace plugbench {

DataLoader::DataLoader(const Device& device, const Dataset& data, const PbContext& context,
                       Pipeline pipeline, int64_t batch_size, LoaderUse use)
    : dataset(data),
      order{
          data.info().length, batch_size,      use == LoaderUse::steps && pipeline.shuffle,
          context.seed,       context.replica, use == LoaderUse::steps ? context.replica_count : 1},
      fill_context(pb::serial_context()),
      device_(device),
      device_context_(context),
      evaluates_(use == LoaderUse::evaluation),
      mode_(evaluates_ && pipeline.mode == LoadMode::resident ? LoadMode::direct : pipeline.mode),
      workers_(pipeline.workers),
      layout_(data.info(), batch_size) {
  fill_context.phase = device_context_.phase = dataset_phase(context.phase);
  fill_context.precision = context.precision;
  fill_context.seed = context.seed;
  fill_context.replica = context.replica;
  fill_context.replica_count = context.replica_count;
  const bool prefetches = mode_ == LoadMode::prefetch;
  generates_ = !evaluates_ && !prefetches && !order.shuffle && data.generates_on(context.device);
  // A worker with no slot to fill would be idle. The bound leaves room to count the slot in use.
  queue_length_ = prefetches ? std::min(std::max(pipeline.depth, workers_), INT64_MAX / 2) : 0;
  filled_count_ = generates_ ? 0 : queue_length_ + 1;
  target_count_ = device.asynchronous() || generates_ ? (prefetches ? 2 : 1) : 0;
}

MemoryNeed DataLoader::memory() const {
  const uint64_t row_bytes = (evaluates_ ? 2 : 1) * sizeof(int64_t);
  MemoryNeed need{multiply_bytes(layout_.bytes, target_count_),
                  multiply_bytes(multiply_bytes(row_bytes, order.batch_size), filled_count_)};
  const uint64_t filled_bytes = multiply_bytes(layout_.bytes, filled_count_);
  return need += device_.asynchronous() ? MemoryNeed{0, filled_bytes} : MemoryNeed{filled_bytes, 0};
}

void DataLoader::prepare(LoaderObserver* observer) {
  observer_ = observer;
  for (int64_t i = 0; i < filled_count_; ++i) {
    Batch& batch = filled_.emplace_back(layout_, device_, device_.shared_memory());
    batch.samples.resize(static_cast<size_t>(order.batch_size));
    batch.groups.resize(evaluates_ ? batch.samples.size() : 0);
  }
  for (int64_t i = 0; i < target_count_; ++i) {
    targets_.emplace_back(layout_, device_, PB_MEMORY_DEVICE);
  }
  if (device_.asynchronous()) {
    upload_began_ = device_.create_event();
    uploaded_ = device_.create_event();
    consumed_ = {device_.create_event(), device_.create_event()};
  }
  if (mode_ == LoadMode::prefetch) {
    start_prefetching();
  } else if (mode_ == LoadMode::resident) {
    resident_ = load_directly(0);
  } else if (generates_) {
    load_directly(0);  // a dataset may set itself up in its first call, which is no part of a step
  }
}

void DataLoader::start_prefetching() {
  const auto load = [this](int64_t number, size_t slot, size_t thread) {
    fill(number, filled_[slot], thread);
  };
  Prefetcher::Watch watch;
  if (observer_ != nullptr) {
    watch = [this](int64_t batches) { observer_->queue_holds(batches); };
  }
  try {
    prefetcher_ = std::make_unique<Prefetcher>(filled_.size(), workers_, load, watch);
  } catch (const std::system_error& error) {
    throw pb::Error(std::format("cannot start {} loader threads ({}); lower pipeline.workers",
                                workers_, error.what()));
  }
}

void DataLoader::begin_pass() {
  if (prefetcher_) {
    // Loading past the end of an evaluation would compete with the timed steps.
    prefetcher_->allow(evaluates_ ? next_number_ + order.batches_per_epoch() : INT64_MAX);
  }
}

void DataLoader::set_paused(bool paused) {
  if (prefetcher_) {
    paused ? prefetcher_->pause() : prefetcher_->resume();
  }
}

void DataLoader::stop(std::chrono::milliseconds patience) {
  if (const auto stuck = prefetcher_ ? prefetcher_->finish(patience) : std::nullopt) {
    throw pb::Error(dataset.name() + ": the steps are over, but its load of batch " +
                    std::to_string(*stuck) +
                    " does not return; look for a file or a mount that blocks its reader");
  }
  prefetcher_.reset();
}

std::map<std::string, double> DataLoader::load_seconds(double wait_seconds) const {
  std::map<std::string, double> means;
  for (const auto& [name, total] : times_.stages) {
    means[name] = std::chrono::duration<double>(total).count() / static_cast<double>(times_.loads);
  }
  if (times_.uploads > 0) {
    means["upload"] += times_.upload_seconds / static_cast<double>(times_.uploads);
  }
  if (generates_ && resident_ == nullptr) {
    means["generate"] = wait_seconds;
  }
  return means;
}

const PbTensor* DataLoader::next() {
  if (resident_ != nullptr) {
    return resident_;
  }
  return prefetcher_ ? take_prefetched(next_number_++) : load_directly(next_number_++);
}

void DataLoader::fill(int64_t number, Batch& batch, size_t thread) const {
  batch.stages.start(observer_ != nullptr);
  PbFill request = batch.request(order, evaluates_ ? number % order.batches_per_epoch() : number);
  request.host = &batch.stages;
  request.begin_stage = [](void* host, const char* name) {
    static_cast<StageClock*>(host)->begin(name);
  };
  order.list(request.batch, batch.samples);
  std::copy_n(batch.samples.begin(), batch.groups.size(), batch.groups.begin());
  dataset.fill(fill_context, request);
  batch.stages.stop();
  if (observer_ != nullptr) {
    observer_->loaded(thread, number, batch.stages);
  }
}

void DataLoader::hand_out(const Batch& batch) {
  on_host_ = &batch;
  ++times_.loads;
  for (const StageClock::Stage& stage : batch.stages.stages()) {
    times_.stages[stage.name] += stage.spent;
  }
}

const PbTensor* DataLoader::upload(int32_t queue, int64_t number, const Batch& target) {
  device_.record(queue, upload_began_);
  if (observer_ != nullptr) {
    observer_->before_upload(queue);
  }
  device_.call(device_.queues().upload, queue, target.memory.get(), on_host_->memory.get(),
               layout_.bytes);
  if (observer_ != nullptr) {
    observer_->after_upload(queue, number);
  }
  device_.record(queue, uploaded_);
  upload_is_untimed_ = true;
  return target.fields.data();
}

// Call it once the host has waited for that upload.
void DataLoader::time_last_upload() {
  if (std::exchange(upload_is_untimed_, false)) {
    times_.upload_seconds += device_.seconds_between(upload_began_, uploaded_);
    ++times_.uploads;
  }
}

const PbTensor* DataLoader::load_directly(int64_t number) {
  if (generates_) {
    dataset.generate(device_context_, targets_[0].request(order, number));
    return targets_[0].fields.data();
  }
  if (device_.asynchronous()) {
    // This mode is the baseline in which nothing overlaps, so loading waits for the last step.
    device_.record(PB_QUEUE_COMPUTE, consumed_[0]);
    device_.host_wait(consumed_[0]);
    time_last_upload();
  }
  fill(number, filled_[0], 0);
  hand_out(filled_[0]);
  return device_.asynchronous() ? upload(PB_QUEUE_COMPUTE, number, targets_[0])
                                : on_host_->fields.data();
}

const PbTensor* DataLoader::take_prefetched(int64_t number) {
  if (!device_.asynchronous()) {
    hand_out(filled_[prefetcher_->take()]);
    return on_host_->fields.data();
  }
  const auto target = static_cast<size_t>(number % 2);
  // The last step, which reads the other target, has been queued by now.
  device_.record(PB_QUEUE_COMPUTE, consumed_[1 - target]);
  // Taking a slot hands the last one back to the loader, so its upload must have finished.
  device_.host_wait(uploaded_);
  time_last_upload();
  hand_out(filled_[prefetcher_->take()]);

  device_.queue_wait(PB_QUEUE_UPLOAD, consumed_[target]);
  const PbTensor* fields = upload(PB_QUEUE_UPLOAD, number, targets_[target]);
  device_.queue_wait(PB_QUEUE_COMPUTE, uploaded_);
  return fields;
}

}  // namespace plugbench
