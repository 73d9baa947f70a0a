// The metrics that can be compared: which way each is better, and its values in a case's repeats.
#pragma once

#include <span>

#include "core/host/results/results.hpp"
#include "core/tools/compare/compare.hpp"

namespace plugbench {

inline constexpr const char* loss_key = "loss";

struct Metric {
  // Quality is what the model or a plugin makes of the work. The rest is what the work costs.
  enum class Kind { rate, seconds, bytes, other_cost, quality };

  std::string name = sample_rate_key;
  Direction better = Direction::higher;
  Kind kind = Kind::rate;

  [[nodiscard]] bool is_time() const { return kind == Kind::rate || kind == Kind::seconds; }
  // What turns a value into something of which less is better.
  [[nodiscard]] double sign() const { return better == Direction::lower ? 1 : -1; }
};

using Cases = std::span<const CaseResult* const>;
// For each case, a value for each repeat. NaN stands for one that a repeat lacks.
using MetricValues = std::vector<std::vector<double>>;

// Knows the host's metrics, those that a plugin gave a direction, and the field's usual names.
std::optional<Metric> find_metric(const std::string& name, const Directions& declared = {});
// The metric of this name in a run. Throws Refusal if it is unknown or has no direction, or if
// there are repeats and none has it.
Metric require_metric(const std::string& name, const Results& run);

// Memory is that of the device where every case has one. The loss is as `matched_losses` gives it.
MetricValues metric_values(const std::string& name, Cases cases);

// The training loss after the same number of updates, although repeats that run for a time make
// different numbers of them.
struct MatchedLosses {
  MetricValues values;
  double noise = 0;  // the standard error that its batches give an earlier case's value
  bool is_matched =
      false;  // or else the cases share no update, and each repeat has its last losses
};
MatchedLosses matched_losses(Cases cases);

}  // namespace plugbench
