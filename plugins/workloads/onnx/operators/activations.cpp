// The activations that have attributes. Each becomes one op where it can, since a convolution or a
// product can then end in it.
#include <cmath>
#include <limits>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

// Whether an attribute, which is a float, stands for that number.
bool stands_for(double attribute, double number) {
  return std::abs(attribute - number) <= std::numeric_limits<float>::epsilon() * number;
}

Value below_zero_or(const Value& x, const Value& below) {
  return apply("where", {apply("greater", {x, number_like(x, 0)}), x, below});
}

// Either bound may be absent. The upper one wins if they cross.
Value clipped(Value x, const Value& least, const Value& most) {
  const double lower = known_scalar(least).value_or(NAN);
  const double upper = known_scalar(most).value_or(NAN);
  constexpr double largest = std::numeric_limits<float>::max();
  if (x.kind == Kind::real && lower == 0) {
    if (upper == 6) {
      return apply("relu6", {x});
    }
    x = apply("relu", {x});
  } else if (least && !(lower < -largest)) {
    x = apply("maximum", {x, as_scalar(least)});
  }
  return most && !(upper > largest) ? apply("minimum", {x, as_scalar(most)}) : x;
}

Values clip_operator(Operation& op) {
  const auto bound = [&](const char* name, size_t input) {
    return op.has(name) ? op.builder.scalar(op.real(name)) : op.optional_input(input);
  };
  return {clipped(op.input(0), bound("min", 1), bound("max", 2))};
}

Values leaky_relu_operator(Operation& op) {
  const Value& x = op.input(0);
  const double slope = op.real("alpha", 0.01F);
  return {slope >= 0 ? apply("leaky_relu", {x}, pb::Spec().set("slope", slope))
                     : below_zero_or(x, x * slope)};
}

Value exponential_unit(const Value& x, double alpha) {
  return alpha >= 0 ? apply("elu", {x}, pb::Spec().set("alpha", alpha))
                    : below_zero_or(x, apply("elu", {x}) * alpha);
}

Values selu_operator(Operation& op) {
  constexpr double usual_alpha = 1.6732632423543772;
  constexpr double usual_gamma = 1.0507009873554805;
  const double alpha = op.real("alpha", usual_alpha);
  const double gamma = op.real("gamma", usual_gamma);
  return {stands_for(alpha, usual_alpha) && stands_for(gamma, usual_gamma)
              ? apply("selu", {op.input(0)})
              : exponential_unit(op.input(0), alpha) * gamma};
}

Values celu_operator(Operation& op) {
  const Value& x = op.input(0);
  const double alpha = op.real("alpha", 1);
  if (alpha > 0) {
    return {alpha == 1 ? apply("elu", {x}) : apply("elu", {x / alpha}) * alpha};
  }
  const Value negative = apply("minimum", {x, number_like(x, 0)});
  return {below_zero_or(x, (apply("exp", {negative / alpha}) - 1) * alpha)};
}

Values hard_sigmoid_operator(Operation& op) {
  const Value& x = op.input(0);
  const double alpha = op.real("alpha", 0.2F);
  const double beta = op.real("beta", 0.5);
  return {stands_for(alpha, 1.0 / 6) && beta == 0.5
              ? apply("hard_sigmoid", {x})
              : clipped(x * alpha + beta, op.builder.scalar(0), op.builder.scalar(1))};
}

Values gelu_operator(Operation& op) {
  const std::string approximate = op.text("approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    throw pb::Error("its attribute 'approximate' must be none or tanh");
  }
  return {apply(approximate == "tanh" ? "gelu_tanh" : "gelu", {op.input(0)})};
}

Values swish_operator(Operation& op) {
  const Value& x = op.input(0);
  const double alpha = op.real("alpha", 1);
  return {alpha == 1 ? apply("silu", {x}) : x * apply("sigmoid", {x * alpha})};
}

Values thresholded_relu(Operation& op) {
  const Value& x = op.input(0);
  const Value passes = apply("greater", {x, op.builder.scalar(op.real("alpha", 1))});
  return {apply("where", {passes, x, number_like(x, 0)})};
}

Values shrink_operator(Operation& op) {
  const Value& x = op.input(0);
  const double bias = op.real("bias", 0);
  const double threshold = op.real("lambd", 0.5);
  const Value above = apply("greater", {x, op.builder.scalar(threshold)});
  const Value below = apply("less", {x, op.builder.scalar(-threshold)});
  const Value otherwise = apply("where", {above, x - bias, number_like(x, 0)});
  return {cast(apply("where", {below, x + bias, otherwise}), x.kind)};
}

Operators activation_operators() {
  return {
      {"Celu", celu_operator},
      {"Clip", clip_operator},
      {"Elu",
       [](Operation& op) { return Values{exponential_unit(op.input(0), op.real("alpha", 1))}; }},
      {"Gelu", gelu_operator},
      {"HardSigmoid", hard_sigmoid_operator},
      {"LeakyRelu", leaky_relu_operator},
      {"PRelu",
       [](Operation& op) {
         return Values{below_zero_or(op.input(0), op.input(0) * op.builder.trained(op.input(1)))};
       }},
      {"Relu",
       [](Operation& op) {
         const Value& x = op.input(0);
         return Values{x.kind == Kind::real ? apply("relu", {x})
                                            : apply("maximum", {x, number_like(x, 0)})};
       }},
      {"Selu", selu_operator},
      {"Shrink", shrink_operator},
      {"Softsign",
       [](Operation& op) { return Values{op.input(0) / (apply("abs", {op.input(0)}) + 1)}; }},
      {"Swish", swish_operator},
      {"ThresholdedRelu", thresholded_relu},
  };
}

const Registration activations_registration(activation_operators);

}  // namespace
}  // namespace onnx_model
