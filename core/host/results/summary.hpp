// Reduces a case's repeats to the figures that are published.
#pragma once

#include "core/host/results/results.hpp"

namespace plugbench {

// Computes the members that follow `repeats`, and each repeat's latencies. Call it again whenever
// one of the others changes.
void summarize(CaseResult& result, const Machine& machine);
// Sets the metric "scaling_efficiency" of each summarised case that has a twin with one replica.
// `summarize` drops that metric, so call this after it.
void set_scaling_efficiencies(std::vector<CaseResult>& cases);

inline constexpr const char* target_seconds_key = "seconds_to_target";
inline constexpr const char* target_samples_key = "samples_to_target";

// MLPerf's rule for a time to a quality target: the fastest and the slowest repeat are dropped, if
// any would be left, and one that never arrives counts as the slowest.
constexpr int64_t dropped_at_each_end(int64_t repeats) {
  return repeats >= 3 ? 1 : 0;
}

// Whether outside causes may have slowed this one of a case's repeats.
bool was_disturbed(const CaseResult& result, const Repeat& repeat, const Machine& machine);

bool missed_target(const Repeat& repeat);
// The repeat whose loss, evaluated metrics, weights and pictures stand for its case: the first that
// did not miss its target, or else the last. There must be one.
const Repeat& reported_repeat(const std::vector<Repeat>& repeats);

// The times that the repeats list, one repeat after another, and the number of all their steps.
std::vector<double> listed_step_seconds(std::span<const Repeat> repeats);
int64_t total_steps(std::span<const Repeat> repeats);

// A plugin counts its own arithmetic, so the counts are checked against what the device can do.
struct FlopCounts {
  std::vector<LayerResult> layers;  // with no FLOPs where the count cannot be true
  std::string doubt;                // why the step's FLOP/s is not published; empty if it is
  bool impossible = false;          // no such device is that fast, however wrong the roof may be
};

// `layer_seconds` has a time for each of the plan's kernels, or for none.
FlopCounts check_flop_counts(const CaseResult& result, const std::vector<double>& layer_seconds,
                             double step_seconds);

}  // namespace plugbench
