#include "core/stats/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace plugbench {
namespace {

constexpr double shortest_seconds = 1e-9;
constexpr double log_width = 1e-3;
constexpr int32_t bucket_count = 34'500;

// The centre of the bucket that holds the duration of this rank, counting from 0.
double seconds_at(const Histogram& histogram, int64_t rank) {
  auto bucket = histogram.begin();
  for (; rank >= bucket->second; ++bucket) {
    rank -= bucket->second;
  }
  return shortest_seconds * std::exp((bucket->first + 0.5) * log_width);
}

}  // namespace

HistogramBuilder::HistogramBuilder() : counts_(bucket_count) {}

void HistogramBuilder::add(double seconds) {
  const double place =
      seconds > shortest_seconds ? std::log(seconds / shortest_seconds) / log_width : 0;
  ++counts_[static_cast<size_t>(std::min<double>(place, bucket_count - 1))];
}

Histogram HistogramBuilder::histogram() const {
  Histogram result;
  for (int32_t bucket = 0; bucket < bucket_count; ++bucket) {
    if (counts_[bucket] != 0) {
      result[bucket] = counts_[bucket];
    }
  }
  return result;
}

void merge(Histogram& total, const Histogram& part) {
  for (const auto& [bucket, count] : part) {
    total[bucket] += count;
  }
}

double quantile(const Histogram& histogram, double share) {
  int64_t total = 0;
  for (const auto& [bucket, count] : histogram) {
    total += count;
  }
  if (total <= 0) {
    throw std::invalid_argument("an empty histogram has no quantile");
  }
  const double place = std::clamp(share, 0.0, 1.0) * static_cast<double>(total - 1);
  const auto below = static_cast<int64_t>(place);
  return std::lerp(seconds_at(histogram, below),
                   seconds_at(histogram, std::min(below + 1, total - 1)),
                   place - static_cast<double>(below));
}

}  // namespace plugbench
