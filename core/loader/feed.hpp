// Brings a dataset's batches to a device, one after another, in any of the three loading modes.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "core/experiment/case.hpp"
#include "core/loader/batch.hpp"
#include "core/loader/bytes.hpp"
#include "core/loader/dataset.hpp"
#include "core/loader/feed_observer.hpp"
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

  // Allocates, and loads a resident batch. No other batch loads until `begin_pass`. An observer
  // must outlive the feed.
  void prepare(FeedObserver* observer = nullptr);
  void begin_pass();
  // The next batch's fields, ready for whatever is queued for compute before the next call.
  const PbTensor* next();
  // In evaluation: the same batch on the host, until the next call.
  [[nodiscard]] const Batch& on_host() const { return *on_host_; }

  // See Prefetcher.
  void pause();
  void resume();
  // After this, the dataset is called no more. Fails if a load that is under way does not return;
  // the destructor then still waits for it.
  void stop(std::chrono::milliseconds patience = std::chrono::seconds(10));

  // The mean time of a batch in each of the dataset's stages and in "upload", over the batches that
  // were handed out since `forget_times`. Batches that are generated on the device have the one
  // stage "generate", which only the caller can time: it is the mean wait for a batch.
  [[nodiscard]] std::map<std::string, double> load_seconds(double wait_seconds) const;
  void forget_times();

 private:
  [[nodiscard]] int64_t filled_count() const;
  [[nodiscard]] int64_t target_count() const;
  [[nodiscard]] PbFill request(int64_t number, const Batch& batch) const;
  void fill(int64_t number, Batch& batch, size_t thread) const;
  void hand_out(const Batch& batch);
  void upload(int32_t queue, int64_t number, const Batch& target);
  void time_last_upload();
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
  Handle upload_began_;
  Handle uploaded_;
  std::array<Handle, 2> consumed_;  // for each target
  const Batch* on_host_ = nullptr;
  const PbTensor* resident_ = nullptr;
  int64_t next_number_ = 0;
  FeedObserver* observer_ = nullptr;

  std::map<std::string, StageClock::Clock::duration> stage_totals_;
  int64_t timed_loads_ = 0;
  double upload_seconds_ = 0;
  int64_t timed_uploads_ = 0;
  bool upload_is_untimed_ = false;

  std::optional<Prefetcher> prefetcher_;  // last, so that its threads end first
};

}  // namespace plugbench
