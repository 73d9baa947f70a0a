#include "core/loader/feed.hpp"

#include <algorithm>
#include <limits>
#include <plugbench/context.hpp>

namespace plugbench {
namespace {

PbContext serial_twin(const PbContext& context) {
  PbContext serial = pb::serial_context();
  serial.phase = context.phase;
  serial.precision = context.precision;
  serial.seed = context.seed;
  serial.replica = context.replica;
  serial.replica_count = context.replica_count;
  return serial;
}

Pipeline fitted_to(FeedUse use, Pipeline pipeline) {
  if (use == FeedUse::evaluation) {
    pipeline.shuffle = false;
    pipeline.mode = pipeline.mode == LoadMode::resident ? LoadMode::direct : pipeline.mode;
  }
  return pipeline;
}

}  // namespace

Feed::Feed(const Device& device, const Dataset& dataset, const PbContext& context,
           Pipeline pipeline, int64_t batch_size, FeedUse use)
    : device_(device),
      dataset_(dataset),
      device_context_(context),
      fill_context_(serial_twin(context)),
      pipeline_(fitted_to(use, pipeline)),
      use_(use),
      order_{dataset.info().length, batch_size, pipeline_.shuffle, context.seed},
      layout_(dataset.info(), batch_size),
      generates_(use == FeedUse::steps && pipeline_.mode != LoadMode::prefetch &&
                 !pipeline_.shuffle && dataset.generates_on(context.device)) {}

int64_t Feed::queue_length() const {
  // A worker with no slot to fill would be idle. The bound leaves room to count the slot in use.
  constexpr int64_t longest = std::numeric_limits<int64_t>::max() / 2;
  return pipeline_.mode == LoadMode::prefetch
             ? std::min(std::max(pipeline_.depth, pipeline_.workers), longest)
             : 0;
}

int64_t Feed::filled_count() const {
  return generates_ ? 0 : queue_length() + 1;
}

int64_t Feed::target_count() const {
  if (device_.asynchronous()) {
    return pipeline_.mode == LoadMode::prefetch ? 2 : 1;
  }
  return generates_ ? 1 : 0;
}

MemoryNeed Feed::memory() const {
  const uint64_t row_bytes = (use_ == FeedUse::evaluation ? 2 : 1) * sizeof(int64_t);
  MemoryNeed need{multiply_bytes(layout_.bytes, target_count()),
                  multiply_bytes(multiply_bytes(row_bytes, order_.batch_size), filled_count())};
  const uint64_t filled_bytes = multiply_bytes(layout_.bytes, filled_count());
  return need += device_.asynchronous() ? MemoryNeed{0, filled_bytes} : MemoryNeed{filled_bytes, 0};
}

void Feed::prepare() {
  const auto rows = static_cast<size_t>(order_.batch_size);
  for (int64_t i = 0; i < filled_count(); ++i) {
    Batch& batch = filled_.emplace_back(
        layout_, device_, device_.asynchronous() ? PB_MEMORY_PINNED : PB_MEMORY_DEVICE);
    batch.samples.resize(rows);
    batch.groups.resize(use_ == FeedUse::evaluation ? rows : 0);
  }
  for (int64_t i = 0; i < target_count(); ++i) {
    targets_.emplace_back(layout_, device_, PB_MEMORY_DEVICE);
  }
  if (device_.asynchronous()) {
    uploaded_ = device_.create_event();
    consumed_ = {device_.create_event(), device_.create_event()};
  }
  if (pipeline_.mode == LoadMode::resident) {
    resident_ = load_directly(0);
  } else if (pipeline_.mode == LoadMode::prefetch) {
    prefetcher_.emplace(filled_.size(), pipeline_.workers,
                        [this](int64_t number, size_t slot) { fill(number, filled_[slot]); });
  }
}

void Feed::begin_pass() {
  if (prefetcher_) {
    // Loading past the end of an evaluation would compete with the timed steps.
    prefetcher_->allow(use_ == FeedUse::evaluation ? next_number_ + order_.batches_per_epoch()
                                                   : std::numeric_limits<int64_t>::max());
  }
}

void Feed::pause() {
  if (prefetcher_) {
    prefetcher_->pause();
  }
}

void Feed::resume() {
  if (prefetcher_) {
    prefetcher_->resume();
  }
}

const PbTensor* Feed::next() {
  if (resident_ != nullptr) {
    return resident_;
  }
  const int64_t number = next_number_++;
  return prefetcher_ ? take_from(*prefetcher_, number) : load_directly(number);
}

PbFill Feed::request(int64_t number, const Batch& batch) const {
  PbFill fill{};
  fill.size = PB_FILL_SIZE;
  fill.rows = order_.batch_size;
  fill.batch = use_ == FeedUse::evaluation ? number % order_.batches_per_epoch() : number;
  fill.epoch = order_.epoch(fill.batch);
  fill.first_sample = order_.start(fill.batch);
  fill.fields = batch.fields.data();
  fill.begin_stage = [](void* /*host*/, const char* /*name*/) {};
  return fill;
}

void Feed::fill(int64_t number, Batch& batch) const {
  PbFill asked = request(number, batch);
  order_.list(asked.batch, batch.samples);
  asked.samples = batch.samples.data();
  if (use_ == FeedUse::evaluation) {
    batch.groups = batch.samples;
    asked.groups = batch.groups.data();
  }
  dataset_.fill(fill_context_, asked);
}

const PbTensor* Feed::load_directly(int64_t number) {
  if (generates_) {
    dataset_.generate(device_context_, request(number, targets_[0]));
    return targets_[0].fields.data();
  }
  Batch& batch = filled_[0];
  on_host_ = &batch;
  if (!device_.asynchronous()) {
    fill(number, batch);
    return batch.fields.data();
  }
  // This mode is the baseline in which nothing overlaps, so loading waits for the last step.
  device_.record(PB_QUEUE_COMPUTE, consumed_[0]);
  device_.host_wait(consumed_[0]);
  fill(number, batch);
  device_.upload(PB_QUEUE_COMPUTE, targets_[0].memory.get(), batch.memory.get(), layout_.bytes);
  return targets_[0].fields.data();
}

const PbTensor* Feed::take_from(Prefetcher& prefetcher, int64_t number) {
  if (!device_.asynchronous()) {
    on_host_ = &filled_[prefetcher.take()];
    return on_host_->fields.data();
  }
  const auto target = static_cast<size_t>(number % 2);
  // The last step, which reads the other target, has been queued by now.
  device_.record(PB_QUEUE_COMPUTE, consumed_[1 - target]);
  // Taking a slot hands the last one back to the loader, so its upload must have finished.
  device_.host_wait(uploaded_);
  on_host_ = &filled_[prefetcher.take()];

  device_.queue_wait(PB_QUEUE_UPLOAD, consumed_[target]);
  device_.upload(PB_QUEUE_UPLOAD, targets_[target].memory.get(), on_host_->memory.get(),
                 layout_.bytes);
  device_.record(PB_QUEUE_UPLOAD, uploaded_);
  device_.queue_wait(PB_QUEUE_COMPUTE, uploaded_);
  return targets_[target].fields.data();
}

}  // namespace plugbench
