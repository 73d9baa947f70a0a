// What several cases can be asked about their quality: accuracy, loss and plugins' own metrics.
#pragma once

#include "core/tools/compare/metrics.hpp"

namespace plugbench {

struct QualitySeries {
  Metric metric;
  std::vector<size_t> cases;  // the indexes of those that have it, which include the last
  MetricValues values;        // for each of those
  double scale = 1;           // a change is a share of this
  // Added to the threshold, for what repeats of one seed cannot show: the luck of the training.
  double allowance = 0;
  double doubt = 0;  // a change this much larger still may come of less training, or may not
  bool is_repeatable = false;  // the same work always gives it, so one repeat is enough
};

struct Quality {
  std::vector<QualitySeries> series;
  // Metrics that a baseline has, and that the last case gave as no number, or did not give.
  std::vector<std::string> not_finite;
  std::vector<std::string> absent;
  std::vector<std::string> notes;  // on what is not compared, and why
};

// The cases are ok, and the last is what the others are a baseline for. Those that are not alike
// enough are left out. Those of another seed count if fewer than `least_baselines` share its own.
Quality quality_of(Cases cases, size_t least_baselines);

}  // namespace plugbench
