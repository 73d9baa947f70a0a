// What several cases can be asked about their quality: accuracy, loss and plugins' own metrics.
#pragma once

#include "core/tools/compare/metrics.hpp"

namespace plugbench {

struct QualitySeries {
  Metric metric;
  MetricValues values;  // every case has some
  double scale = 1;     // a change is a share of this
  // Added to the threshold, for what repeats of one seed cannot show: the luck of the training.
  double allowance = 0;
  bool is_repeatable = false;  // the same work always gives it, so one repeat is enough
};

struct Quality {
  std::vector<QualitySeries> series;
  std::vector<std::string> not_finite;  // metrics that the last case gave, but not as a number
  std::vector<std::string> notes;       // on what is not compared, and why
};

// The cases are ok, and there are at least two. The last one is what the others are a baseline for.
Quality quality_of(Cases cases);

}  // namespace plugbench
