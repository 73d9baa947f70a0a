// Predicts which batches fit, from their plans and from what smaller batches really took.
#pragma once

#include <map>

#include "core/tools/find_batch/batch_search.hpp"

namespace plugbench {

class MemoryModel {
 public:
  MemoryModel(BatchRunner& runner, int64_t most) : runner_(runner), most_(most) {}

  // Each batch is planned once.
  const BatchPlan& plan(int64_t batch_size);
  bool fits(int64_t batch_size) { return batch_size <= most_ && load(batch_size) <= 1; }
  // Within 1%, and from `start` up, which must fit.
  std::pair<int64_t, LargestLimit> largest_from(int64_t start);

  void add_trial(const BatchTrial& trial);
  // For a batch that failed although it was predicted to fit.
  void lower_limit(int64_t most, LargestLimit cause);

 private:
  // The share that it takes of what may be used; infinite where it cannot run.
  double load(int64_t batch_size);
  [[nodiscard]] std::pair<double, int64_t> unplanned_row_bytes(int64_t batch_size) const;
  [[nodiscard]] double unplanned_bytes(int64_t batch_size) const;

  BatchRunner& runner_;
  int64_t most_;
  LargestLimit cause_of_most_ = LargestLimit::max_batch;
  std::map<int64_t, BatchPlan> plans_;
  std::map<int64_t, double> unplanned_bytes_;  // on the host, in each trial
};

}  // namespace plugbench
