// The ops that keep a step's scalars. They have no results, and are no part of a graph.
#pragma once

#include "plugins/backends/graph/call.hpp"

namespace engine {

// The op "check_finite" sets the step state's `skip` if any element of this fp32 tensor is not
// finite.
struct CheckFinite {
  Tensor gradient;

  static CheckFinite of(const Call& call) { return {call.inputs[0]}; }
};

// The op "adjust_loss_scale": StepBlock::adjust_loss_scale.
struct AdjustLossScale {
  static AdjustLossScale of(const Call& /*call*/) { return {}; }
};

// The op "add_squares" adds the squares of this fp32 tensor, unscaled, to the step block's
// `gradient_squares`.
struct AddSquares {
  Tensor gradient;

  static AddSquares of(const Call& call) { return {call.inputs[0]}; }
};

// The op "clip_gradients": StepBlock::clip_gradients.
struct ClipGradients {
  double norm;

  static ClipGradients of(const Call& call) { return {call.attributes.real("norm")}; }
};

// Calls `body` with the struct of a call that is one of these.
template <class Body>
auto visit_step_state(const Call& call, const Body& body) {
  if (call.name() == "check_finite") {
    return body(CheckFinite::of(call));
  }
  if (call.name() == "add_squares") {
    return body(AddSquares::of(call));
  }
  return call.name() == "clip_gradients" ? body(ClipGradients::of(call))
                                         : body(AdjustLossScale::of(call));
}

}  // namespace engine
