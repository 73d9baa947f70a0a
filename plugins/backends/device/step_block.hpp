// The scalars of a step, which live in device memory, and the rules that move them on.
#pragma once

#include <plugbench/abi/context.h>

#include <cmath>
#include <plugbench/portable.hpp>

namespace engine {

struct StepBlock {
  // Low enough that the first steps are rarely skipped; it doubles while they stay finite.
  static constexpr float first_loss_scale = 128;
  static constexpr float largest_loss_scale = 0x1p24F;
  static constexpr int64_t steps_before_doubling = 2000;

  // The engine is the only writer, so it may hold this growable struct by value.
  PbStepState state{PB_STEP_STATE_SIZE, 0, 0, 1, 1, 1, 0};
  double loss = 0;
  double gradient_squares = 0;
  int64_t skipped_steps = 0;
  int64_t finite_streak = 0;
  bool raises_loss_scale = true;

  PB_HOST_DEVICE void begin(int64_t step, float learning_rate_factor, bool training) {
    state.step = step;
    state.update += training ? 1 : 0;
    state.learning_rate_factor = learning_rate_factor;
    state.gradient_scale = 1 / state.loss_scale;
    state.skip = 0;
    loss = 0;
    gradient_squares = 0;
  }

  // Before the updates, which apply it through the gradients' scale.
  PB_HOST_DEVICE void clip_gradients(double most_norm) {
    const double factor = most_norm / (std::sqrt(gradient_squares) + 1e-6);
    state.gradient_scale *= factor >= 1 ? 1 : static_cast<float>(factor);
  }

  // After the updates.
  PB_HOST_DEVICE void adjust_loss_scale() {
    if (state.skip != 0) {
      --state.update;
      ++skipped_steps;
      finite_streak = 0;
      state.loss_scale = state.loss_scale > 1 ? state.loss_scale / 2 : 1;
    } else if (raises_loss_scale && ++finite_streak == steps_before_doubling) {
      finite_streak = 0;
      state.loss_scale *= state.loss_scale < largest_loss_scale ? 2 : 1;
    }
  }
};

}  // namespace engine
