#include "core/worker/settling.hpp"

#include <algorithm>

namespace plugbench {
namespace {

// Short steps are judged by their mean over a window, since each alone is mostly noise.
constexpr double least_window_seconds = 0.05;
constexpr double settled_ratio = 1.05;
constexpr double cap_seconds = 2;

}  // namespace

void Settling::add(double step_seconds) {
  // The first step pays for page faults and lazy set-up, and says nothing of the rest.
  if (++steps_ == 1) {
    return;
  }
  seconds_ += step_seconds;
  window_seconds_ += step_seconds;
  ++window_steps_;
  if (window_seconds_ >= least_window_seconds) {
    std::ranges::rotate(window_means_, window_means_.begin() + 1);
    window_means_.back() = window_seconds_ / static_cast<double>(window_steps_);
    window_seconds_ = 0;
    window_steps_ = 0;
  }
  const auto [fastest, slowest] = std::ranges::minmax(window_means_);
  const bool settled = fastest > 0 && slowest <= fastest * settled_ratio && steps_ > least_steps_;
  done_ = done_ || settled || seconds_ >= cap_seconds;
}

}  // namespace plugbench
