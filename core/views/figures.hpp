// The charts of a report, each from stored results.
#pragma once

#include <string>
#include <vector>

#include "core/views/digest.hpp"
#include "core/views/markup.hpp"

namespace plugbench {

struct Figure {
  std::string title;
  std::string caption;
  Html body;
};

using Figures = std::vector<Figure>;

// Each is empty where the case has nothing of that kind. A curve is thinned to about `points`.
Figures step_figures(const StoredCase& stored, size_t points);
Figures learning_figures(const StoredCase& stored, size_t points);
Figures layer_figures(const StoredCase& stored, size_t points);
Figures roofline_figures(const StoredCase& stored, size_t points);

// The rate along the key with most numeric values in the cases' ids, and a line for the rest of
// each id.
Figures sweep_figures(const CaseGroup& group);

}  // namespace plugbench
