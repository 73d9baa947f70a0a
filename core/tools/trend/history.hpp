// Whether a series of costs, one for each run, has risen beyond a threshold, and since when.
// docs/method/comparison.md gives the method.
#pragma once

#include <optional>

#include "core/tools/trend/segments.hpp"

namespace plugbench::trend {

inline constexpr size_t least_runs = 4;

// A change of level. It is a step where it took no more than three runs, and otherwise a creep.
struct Shift {
  size_t first = 0;  // the first run that it affects
  size_t last = 0;   // the first that has all of it
  double size = 0;

  [[nodiscard]] bool is_step() const { return last - first < 3; }
};

struct History {
  enum class Outcome {
    steady,       // it is shown to lie within the threshold of its best earlier level
    too_noisy,    // neither is shown
    unconfirmed,  // the last runs say other than those before, and are too few to be believed
    first_alone,  // only the first run was better, which may have been luck
    risen,
  };

  Outcome outcome = Outcome::too_noisy;
  double before = 0;
  double now = 0;
  double half_width = 0;  // of the 95% interval of their difference
  std::vector<Shift> shifts;
  std::optional<size_t> cause;  // the shift that took it beyond the threshold
  std::vector<double> levels;   // as fitted, for each run
  std::vector<size_t> outliers;
};

// There are at least `least_runs` costs. `series` is the number of those that are judged together.
History judge_history(std::span<const double> costs, double least_deviation, double threshold,
                      size_t series);

}  // namespace plugbench::trend
