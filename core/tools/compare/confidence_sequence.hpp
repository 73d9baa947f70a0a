// Intervals for a mean that all hold at once, however often one looks while observations come in.
//
// This is Lai's (1976) confidence sequence for normal observations of unknown variance.
#pragma once

#include "core/tools/compare/welch.hpp"

namespace plugbench {

class ConfidenceSequence {
 public:
  // `first_look` is the fewest observations that get an interval: 2 or more, and chosen beforehand.
  ConfidenceSequence(int64_t first_look, double confidence);

  // None before the first look.
  [[nodiscard]] std::optional<double> half_width(const Estimate& estimate) const;
  // The fewest observations, up to `most`, that would bring half_width below `wanted` if their
  // spread stayed as it is.
  [[nodiscard]] std::optional<int64_t> count_needed(const Estimate& estimate, double wanted,
                                                    int64_t most) const;

 private:
  int64_t first_look_;
  double log_bound_;
};

}  // namespace plugbench
