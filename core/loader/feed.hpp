// Brings a dataset's batches to a device, one after another, in any of the three loading modes.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/experiment/case.hpp"
#include "core/loader/batch.hpp"
#include "core/loader/bytes.hpp"
#include "core/loader/dataset.hpp"
#include "core/loader/order.hpp"
#include "core/loader/prefetcher.hpp"

namespace plugbench {

enum class FeedUse {
  steps,       // one endless pass through the epochs
  evaluation,  // the first epoch in each pass, in file order, with groups and a copy on the host
};

class Feed {
 public:
  // Allocates nothing large. The context gives the seed.
  Feed(const Device& device, const Dataset& dataset, const PbContext& context, Pipeline pipeline,
       int64_t batch_size, FeedUse use);

  [[nodiscard]] const SampleOrder& order() const { return order_; }
  // What `prepare` will allocate.
  [[nodiscard]] MemoryNeed memory() const;
  // The most batches that are loaded ahead of the one in use.
  [[nodiscard]] int64_t queue_length() const;

  // Allocates, and loads a resident batch. No other batch loads until `begin_pass`.
  void prepare();
  void begin_pass();
  // The next batch's fields, ready for whatever is queued for compute before the next call.
  const PbTensor* next();
  // In evaluation: the same batch on the host, until the next call.
  [[nodiscard]] const Batch& on_host() const { return *on_host_; }

  // See Prefetcher.
  void pause();
  void resume();
  // After this, the dataset is called no more.
  void stop() { prefetcher_.reset(); }

 private:
  [[nodiscard]] int64_t filled_count() const;
  [[nodiscard]] int64_t target_count() const;
  [[nodiscard]] PbFill request(int64_t number, const Batch& batch) const;
  void fill(int64_t number, Batch& batch) const;
  const PbTensor* load_directly(int64_t number);
  const PbTensor* take_from(Prefetcher& prefetcher, int64_t number);

  const Device& device_;
  const Dataset& dataset_;
  PbContext device_context_;
  PbContext fill_context_;
  Pipeline pipeline_;
  FeedUse use_;
  SampleOrder order_;
  BatchLayout layout_;
  bool generates_;

  // Filled by the host: pinned for an asynchronous device, and used in place by any other.
  std::vector<Batch> filled_;
  // On the device, for uploads and for `generate`.
  std::vector<Batch> targets_;
  Handle uploaded_;
  std::array<Handle, 2> consumed_;  // for each target
  const Batch* on_host_ = nullptr;
  const PbTensor* resident_ = nullptr;
  int64_t next_number_ = 0;
  std::optional<Prefetcher> prefetcher_;  // last, so that its threads end first
};

}  // namespace plugbench
