#include "core/tools/find_batch/batch_search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>

#include "core/base/text/units.hpp"
#include "core/tools/find_batch/memory_model.hpp"

namespace plugbench {
namespace {

// Short trials aim this far into the budget, so that a long run stays within it too.
constexpr double aimed_share = 0.96;
// Rates that are this close count as equal.
constexpr double rate_tolerance = 0.02;
constexpr int doublings_without_gain = 3;
constexpr double longest_step_seconds = 10;  // where there is no budget
constexpr double finest_ratio = 1.07;        // between neighbouring trials
constexpr int most_refinements = 8;
constexpr int most_confirmations = 6;

// Down to five binary digits, so that a large batch fills whole tiles.
int64_t rounded(double batch_size) {
  const auto whole = static_cast<uint64_t>(std::max(1.0, batch_size));
  const uint64_t unit = std::max<uint64_t>(1, std::bit_floor(whole) / 16);
  return static_cast<int64_t>(whole / unit * unit);
}

class BatchSearch {
 public:
  BatchSearch(BatchRunner& runner, int64_t usual, const BatchLimits& limits)
      : runner_(runner),
        budget_(limits.latency_seconds),
        memory_(runner, limits.most),
        usual_(std::min(usual, limits.most)) {}

  BatchAnswer run() {
    while (usual_ > 1 && !memory_.fits(usual_)) {
      usual_ /= 2;
    }
    if (!memory_.fits(usual_)) {
      const std::string& error = memory_.plan(usual_).error;
      return {.error =
                  error.empty() ? "a batch of 1 would take nearly all of the free memory" : error};
    }
    climb();
    refine();
    if (!measured_.empty()) {
      probe_memory();
      find_largest();
    }
    confirm();
    return std::move(answer_);
  }

 private:
  [[nodiscard]] bool is_within(const BatchTrial& trial) const {
    return !budget_ || trial.p99_latency <= (trial.full ? 1 : aimed_share) * *budget_;
  }

  // Returns whether it ran.
  bool try_briefly(int64_t batch_size) {
    BatchTrial trial = answer_.trials.emplace_back(runner_.run(batch_size, false));
    // A short trial's p99 is its slowest step, and one stall must not rule a batch out.
    if (trial.error.empty() && !is_within(trial) &&
        trial.p50_latency < aimed_share * budget_.value_or(0)) {
      const BatchTrial& again = answer_.trials.emplace_back(runner_.run(batch_size, false));
      trial = again.error.empty() && again.p99_latency < trial.p99_latency ? again : trial;
    }
    if (trial.error.empty()) {
      memory_.add_trial(measured_[batch_size] = trial);
    } else if (trial.lacks_memory || batch_size > usual_) {
      const int64_t ran = measured_.empty() ? 0 : measured_.rbegin()->first;
      memory_.lower_limit(trial.lacks_memory ? std::max(ran, batch_size * 9 / 10) : ran,
                          trial.lacks_memory ? LargestLimit::memory : LargestLimit::model);
    }
    return trial.error.empty();
  }

  // Why there is no point in a larger batch than this one, which has just run.
  [[nodiscard]] std::optional<SearchLimit> limit_at(const BatchTrial& trial) const {
    if (measured_.size() < 2) {
      return std::nullopt;  // it takes two to see how memory grows
    }
    if (budget_) {
      return trial.p50_latency > aimed_share * *budget_ ? std::optional(SearchLimit::latency)
                                                        : std::nullopt;
    }
    double earlier = 0;
    double lately = 0;
    for (const auto& [batch_size, other] : measured_) {
      double& top = batch_size > trial.batch_size >> doublings_without_gain ? lately : earlier;
      top = std::max(top, other.samples_per_second);
    }
    if (lately < earlier * (1 + rate_tolerance)) {
      return SearchLimit::rate;
    }
    return trial.p50_latency > longest_step_seconds ? std::optional(SearchLimit::step_time)
                                                    : std::nullopt;
  }

  // Doubles from 1, so that each batch's memory is predicted from one of at least half its size.
  void climb() {
    for (int64_t batch_size = 1, previous = 0;; previous = batch_size, batch_size *= 2) {
      // A model may take only some sizes, as a file with a fixed batch does.
      if (measured_.empty() && previous < usual_ && batch_size > usual_) {
        batch_size = usual_;
      }
      if (!memory_.fits(batch_size)) {
        if (batch_size < usual_ && !memory_.plan(batch_size).error.empty()) {
          continue;
        }
        const bool has_room = measured_.contains(previous) && memory_.fits(previous);
        if (const int64_t top = has_room ? memory_.largest_from(previous).first : 0;
            top > previous) {
          try_briefly(top);
        }
        return;
      }
      if (try_briefly(batch_size)) {
        if (const std::optional<SearchLimit> limit = limit_at(measured_[batch_size])) {
          answer_.search_limited_by = *limit;
          return;
        }
      } else if (batch_size >= usual_) {
        return;
      }
    }
  }

  // Of the batches with the highest rate, the largest, where a rate that rises ever more slowly is.
  [[nodiscard]] auto best() const {
    double top = 0;
    for (const auto& [batch_size, trial] : measured_) {
      top = std::max(top, is_within(trial) ? trial.samples_per_second : 0);
    }
    auto found = measured_.end();
    for (auto one = measured_.begin(); one != measured_.end(); ++one) {
      if (is_within(one->second) && one->second.samples_per_second >= (1 - rate_tolerance) * top) {
        found = one;
      }
    }
    return found;
  }

  // An untried batch beside the best that may be better still.
  [[nodiscard]] std::optional<int64_t> next_to_try() const {
    const auto here = best();
    if (here == measured_.end() || std::next(here) == measured_.end()) {
      return std::nullopt;
    }
    const auto between = [](const BatchTrial& low, const BatchTrial& high, double share) {
      const auto from = static_cast<double>(low.batch_size);
      const auto to = static_cast<double>(high.batch_size);
      const int64_t size = rounded(std::lerp(from, to, share));
      return to > finest_ratio * from && size > low.batch_size ? std::optional(size) : std::nullopt;
    };
    const BatchTrial& own = here->second;
    const BatchTrial& above = std::next(here)->second;
    if (!is_within(above)) {
      // The medians give the slope, which one slow step does not bend.
      const double room = aimed_share * budget_.value_or(0) - own.p99_latency;
      const double share = room / (above.p50_latency - own.p50_latency);
      return between(own, above, share >= 0 && share < 0.9 ? share : 0.5);
    }
    // The rate peaks near here, so the wider side is halved.
    if (here != measured_.begin()) {
      const BatchTrial& below = std::prev(here)->second;
      if (own.batch_size * own.batch_size > below.batch_size * above.batch_size) {
        return between(below, own, 0.5);
      }
    }
    return between(own, above, 0.5);
  }

  void refine() {
    for (int i = 0; i < most_refinements; ++i) {
      const std::optional<int64_t> batch_size = next_to_try();
      if (!batch_size || !memory_.fits(*batch_size) || !try_briefly(*batch_size)) {
        return;
      }
    }
  }

  // Small batches hide the memory that no plan counts, so a few larger ones run, if that is cheap.
  void probe_memory() {
    constexpr int probes = 3;
    constexpr int64_t leap = 4;
    constexpr double cheap_seconds = 1;
    constexpr double cheap_share = 0.05;  // of the host's free memory
    for (int i = 0; i < probes; ++i) {
      const BatchTrial& top = measured_.rbegin()->second;
      const int64_t batch_size = leap * top.batch_size;
      if (leap * top.p50_latency > cheap_seconds || !memory_.fits(batch_size) ||
          leap * top.peak_host_bytes >
              cheap_share * memory_.plan(batch_size).available_host_bytes ||
          !try_briefly(batch_size)) {
        return;
      }
    }
  }

  // Only a device's own memory is filled to see whether it holds, and only where that is quick.
  void find_largest() {
    for (int attempt = 0; attempt <= most_confirmations; ++attempt) {
      const BatchTrial top = measured_.rbegin()->second;
      const auto [largest, cause] = memory_.fits(top.batch_size)
                                        ? memory_.largest_from(top.batch_size)
                                        : std::pair(top.batch_size, LargestLimit::memory);
      // The last percent is within the search's own tolerance.
      answer_.largest_ran = largest - top.batch_size <= top.batch_size / 100;
      answer_.largest_batch = answer_.largest_ran ? top.batch_size : largest;
      answer_.largest_limited_by = cause;
      const BatchPlan& plan = memory_.plan(largest);
      const double step_seconds =
          top.p50_latency * static_cast<double>(largest) / static_cast<double>(top.batch_size);
      if (answer_.largest_ran || plan.device_share == 0 ||
          plan.host_bytes > plan.available_host_bytes / 2 || step_seconds > longest_step_seconds ||
          attempt == most_confirmations) {
        return;
      }
      try_briefly(largest);
    }
  }

  void confirm() {
    if (measured_.empty()) {
      answer_.error =
          answer_.trials.empty() ? memory_.plan(usual_).error : answer_.trials.back().error;
      return;
    }
    // The smallest may have missed only the aim, which lies short of the budget.
    int64_t batch_size = (best() != measured_.end() ? best() : measured_.begin())->first;
    for (int attempt = 1;; ++attempt) {
      const bool is_hopeless = batch_size == measured_.begin()->first && budget_ &&
                               measured_.begin()->second.p50_latency > *budget_;
      const BatchTrial trial = is_hopeless
                                   ? measured_.begin()->second
                                   : answer_.trials.emplace_back(runner_.run(batch_size, true));
      if (trial.error.empty() && is_within(trial)) {
        answer_.best_batch = batch_size;
        return;
      }
      answer_.error = !trial.error.empty()
                          ? std::format("a batch of {} failed its full measurement: {}", batch_size,
                                        trial.error)
                          : std::format("no batch was found within {}: one of {} takes {} at p99",
                                        duration_text(budget_.value_or(0)), batch_size,
                                        duration_text(trial.p99_latency));
      // One stall can put a p99 far out, so the first retreats are short.
      const double share =
          trial.error.empty() ? aimed_share * budget_.value_or(0) / trial.p99_latency : 0;
      const int64_t smaller =
          rounded(static_cast<double>(batch_size) * std::max(share, std::pow(0.9, attempt)));
      if ((!trial.error.empty() && !trial.lacks_memory) || is_hopeless ||
          attempt == most_confirmations || smaller == batch_size || !memory_.fits(smaller)) {
        return;
      }
      if (trial.lacks_memory) {
        answer_.largest_batch = smaller;
        answer_.largest_limited_by = LargestLimit::memory;
      }
      answer_.error.clear();
      batch_size = smaller;
    }
  }

  BatchRunner& runner_;
  std::optional<double> budget_;
  MemoryModel memory_;
  int64_t usual_;
  std::map<int64_t, BatchTrial> measured_;  // the short trials that ran
  BatchAnswer answer_;
};

}  // namespace

BatchAnswer search_batches(BatchRunner& runner, int64_t usual, const BatchLimits& limits) {
  return BatchSearch(runner, usual, limits).run();
}

}  // namespace plugbench
