#include "core/tools/find_batch/memory_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plugbench {
namespace {

// A host that runs short swaps or kills a process, whereas a GPU only refuses an allocation.
constexpr double usable_host_share = 0.85;
constexpr double usable_device_share = 0.95;
// A process's peak varies by about this much whatever its batch.
constexpr double peak_noise_bytes = 8 << 20;
constexpr double kernel_choice_bytes = 256 << 20;
// A model may allocate while it plans, though it should not.
constexpr int64_t largest_leap = 16;

}  // namespace

const BatchPlan& MemoryModel::plan(int64_t batch_size) {
  if (!plans_.contains(batch_size)) {
    plans_[batch_size] = runner_.plan(batch_size);
  }
  return plans_[batch_size];
}

// Over the doubling that ends at a batch which ran, with the batch at which that began.
std::pair<double, int64_t> MemoryModel::unplanned_row_bytes(int64_t batch_size) const {
  const auto half = unplanned_bytes_.upper_bound(batch_size / 2);
  const auto [smaller, bytes] =
      half == unplanned_bytes_.begin() ? std::pair<const int64_t, double>(0, 0) : *std::prev(half);
  return {(unplanned_bytes_.at(batch_size) - bytes) / static_cast<double>(batch_size - smaller),
          smaller};
}

// What no plan counts is taken to go on growing as it did over the last doubling. Another choice of
// kernels moves the peak too, so a small growth counts only if the doubling before had its like.
double MemoryModel::unplanned_bytes(int64_t batch_size) const {
  if (unplanned_bytes_.empty()) {
    return 0;
  }
  const auto [largest, bytes] = *unplanned_bytes_.rbegin();
  const auto [row_bytes, smaller] = unplanned_row_bytes(largest);
  const auto [earlier_row_bytes, smallest] =
      smaller > 0 ? unplanned_row_bytes(smaller) : std::pair<double, int64_t>();
  const double growth = row_bytes * static_cast<double>(largest - smaller);
  const bool is_steady =
      smallest == 0 || (earlier_row_bytes > row_bytes / 3 && earlier_row_bytes < 1.5 * row_bytes);
  const bool counts = growth > (is_steady ? peak_noise_bytes : kernel_choice_bytes);
  return std::max(0.0,
                  bytes + (counts ? row_bytes * static_cast<double>(batch_size - largest) : 0));
}

double MemoryModel::load(int64_t batch_size) {
  const BatchPlan& planned = plan(batch_size);
  if (planned.available_host_bytes <= 0 || (!planned.error.empty() && !planned.lacks_memory)) {
    return HUGE_VAL;
  }
  const double share = std::max((planned.host_bytes + unplanned_bytes(batch_size)) /
                                    planned.available_host_bytes / usable_host_share,
                                planned.device_share / usable_device_share);
  return planned.lacks_memory && share <= 1 ? HUGE_VAL : share;
}

// Memory is nearly linear in the batch, so the secant finds the edge in a few plans. Halving by
// turns keeps it quick where it is not.
std::pair<int64_t, LargestLimit> MemoryModel::largest_from(int64_t start) {
  int64_t before = 0;
  int64_t low = start;
  int64_t high = most_ + 1;
  for (bool halves = false;
       high - low > std::max<int64_t>(1, low / 100) || (high > most_ && low < most_);
       halves = !halves) {
    const double growth = load(low) - (before > 0 ? load(before) : 0);
    double guess = growth > 0 ? static_cast<double>(low) +
                                    (1 - load(low)) / growth * static_cast<double>(low - before)
                              : HUGE_VAL;
    if (high <= most_ && (halves || guess >= static_cast<double>(high))) {
      guess = static_cast<double>(low + high) / 2;
    }
    guess = std::clamp(guess, static_cast<double>(low + std::max<int64_t>(1, low / 100)),
                       static_cast<double>(largest_leap * low));
    const int64_t next = std::min(static_cast<int64_t>(guess), high - 1);
    if (fits(next)) {
      before = std::exchange(low, next);
    } else {
      high = next;
    }
  }
  const bool is_refused = high <= most_ && !plan(high).error.empty() && !plan(high).lacks_memory;
  return {low, high > most_ ? cause_of_most_
               : is_refused ? LargestLimit::model
                            : LargestLimit::memory};
}

void MemoryModel::add_trial(const BatchTrial& trial) {
  unplanned_bytes_[trial.batch_size] =
      std::max(0.0, trial.peak_host_bytes - plan(trial.batch_size).host_bytes);
}

void MemoryModel::lower_limit(int64_t most, LargestLimit cause) {
  if (most < most_) {
    most_ = most;
    cause_of_most_ = cause;
  }
}

}  // namespace plugbench
