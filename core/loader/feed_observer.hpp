// Whoever draws what a feed does.
#pragma once

#include <cstdint>

#include "core/loader/stage_clock.hpp"

namespace plugbench {

class FeedObserver {
 public:
  FeedObserver() = default;
  FeedObserver(const FeedObserver&) = delete;
  FeedObserver& operator=(const FeedObserver&) = delete;
  virtual ~FeedObserver() = default;

  // These two come from any thread. A load within a step counts as thread 0's.
  virtual void loaded(size_t thread, int64_t batch, const StageClock& stages) = 0;
  virtual void queue_holds(int64_t batches) = 0;
  // These come from the thread of the steps, around the call that queues the copy.
  virtual void before_upload(int32_t queue) = 0;
  virtual void after_upload(int32_t queue, int64_t batch) = 0;
};

}  // namespace plugbench
