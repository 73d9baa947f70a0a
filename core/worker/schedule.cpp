#include "core/worker/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace plugbench {

double learning_rate_factor(const Schedule& schedule, int64_t index, double repeat_updates) {
  const auto warm_up = static_cast<double>(schedule.warmup_steps);
  if (index < schedule.warmup_steps) {
    return static_cast<double>(index + 1) / warm_up;
  }
  const int64_t since = index - schedule.warmup_steps;
  switch (schedule.type) {
    case Decay::constant: break;
    case Decay::step: return std::pow(schedule.gamma, since / schedule.step_size);
    case Decay::cosine: {
      const double total =
          schedule.total_steps ? static_cast<double>(*schedule.total_steps) : repeat_updates;
      const double done = std::min(1.0, static_cast<double>(since) / (total - warm_up));
      return std::lerp(schedule.final_factor, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
    }
  }
  return 1;
}

}  // namespace plugbench
