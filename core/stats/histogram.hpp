// Any number of durations in bounded memory. Buckets are log-spaced and 0.1% wide, from a
// nanosecond to about eleven days; a duration outside that range counts as the nearer end.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace plugbench {

// The count in each bucket that has one.
using Histogram = std::map<int32_t, int64_t>;

// Adding never allocates, so it can run between timed steps.
class HistogramBuilder {
 public:
  HistogramBuilder();

  void add(double seconds);
  [[nodiscard]] Histogram histogram() const;

 private:
  std::vector<int64_t> counts_;
};

void merge(Histogram& total, const Histogram& part);

// Within 0.05% of the exact quantile of the durations; see stats/interval.hpp. `share` is in
// [0, 1]. Throws std::invalid_argument on an empty histogram.
double quantile(const Histogram& histogram, double share);

}  // namespace plugbench
