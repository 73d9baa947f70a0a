// A custom layer's fp64 form shares its mistakes with the timed kernels, so its gradients are
// checked against finite differences of its own results.
#pragma once

#include "plugins/backends/oracle/inspection.hpp"
#include "plugins/backends/oracle/made_up_values.hpp"

namespace oracle {

struct GradientCheck {
  // From the best to the worst.
  enum class Outcome {
    agrees,
    blind,    // a gradient and its differences are all 0
    differs,  // perhaps on purpose, as in a straight-through estimator
    missing,  // every gradient is 0, though the results depend on the parameters
  };
  Outcome outcome = Outcome::agrees;
  std::string text;
};

// A layer's first call in a step: `forward`, or the `backward` of one that ends in the loss.
struct FirstCall {
  // Before it runs.
  explicit FirstCall(const KernelCall& coming);

  KernelCall call;
  std::vector<Floats> states;  // as it found them
};

// For the reference back end, right after `backward` has run. It leaves the layer's states and the
// operands of later kernels as they were.
GradientCheck check_gradients(const FirstCall& first, const KernelCall& backward);

}  // namespace oracle
