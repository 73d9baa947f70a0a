// The search for one case's batch sizes. It starts no process itself.
// docs/guide/batch-size.md gives the method.
#pragma once

#include <boost/describe/enum.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plugbench {

// What a batch would need, known before anything large is allocated.
struct BatchPlan {
  std::string error;  // why it cannot run, if it cannot
  bool lacks_memory = false;
  double host_bytes = 0;
  double available_host_bytes = 0;
  double device_share = 0;  // of the free memory of a device that has its own
};

struct BatchTrial {
  int64_t batch_size = 0;
  bool full = false;  // a whole measurement, with its repeats and its verification
  std::string error;
  bool lacks_memory = false;
  double samples_per_second = 0;
  double p50_latency = 0;  // of a step, in seconds
  double p99_latency = 0;
  double peak_host_bytes = 0;
};

class BatchRunner {
 public:
  virtual ~BatchRunner() = default;
  virtual BatchPlan plan(int64_t batch_size) = 0;
  virtual BatchTrial run(int64_t batch_size, bool full) = 0;
};

struct BatchLimits {
  std::optional<double> latency_seconds;  // at p99
  int64_t most = INT32_MAX;
};

BOOST_DEFINE_ENUM_CLASS(LargestLimit, memory, model, max_batch)
BOOST_DEFINE_ENUM_CLASS(SearchLimit, largest_batch, latency, rate, step_time)

struct BatchAnswer {
  std::optional<int64_t> largest_batch;
  LargestLimit largest_limited_by = LargestLimit::memory;
  bool largest_ran = false;           // or else it is only predicted
  std::optional<int64_t> best_batch;  // the last trial is its full measurement
  SearchLimit search_limited_by = SearchLimit::largest_batch;
  std::string error;  // why there is no best batch
  std::vector<BatchTrial> trials;
};

// `usual` is a batch size that is likely to run, such as the experiment's own.
BatchAnswer search_batches(BatchRunner& runner, int64_t usual, const BatchLimits& limits);

}  // namespace plugbench
