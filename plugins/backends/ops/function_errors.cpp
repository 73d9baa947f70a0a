// How far a correct kernel's value of an elementwise function may be from fp64.
#include <algorithm>
#include <limits>

#include "plugins/backends/ops/elementwise.hpp"

namespace engine {
namespace {

// How far rounding and approximation may move a function's own result. An exponential is accurate
// beside 1, and not beside a result that is near 0.
double own_error(const Instruction& instruction, double a, double b, double value) {
  using enum Function;
  constexpr double approximate = 4 * few_units;
  const Function function = instruction.function;
  const double rounding = few_units * std::abs(value);
  if (instruction.gradient) {
    const bool only_selects = function == none || function == relu || function == relu6;
    const double beside_one = is_simple_activation(function)
                                  ? few_units * std::max(2.0, instruction.parameter)
                                  : approximate * std::max(1.0, std::abs(a));
    const bool relative = function >= exp && function <= abs;
    return only_selects ? 0 : (relative ? rounding : std::max(rounding, beside_one * std::abs(b)));
  }
  switch (function) {
    case leaky_relu:
    case hard_swish:
    case sqrt:
    case rsqrt:
    case reciprocal:
    case add:
    case subtract:
    case multiply:
    case divide: return std::isinf(value) ? 0 : rounding;
    case hard_sigmoid: return few_units;
    case elu: return rounding + approximate * std::max(1.0, instruction.parameter);
    case selu: return rounding + 2 * approximate;
    case sigmoid:
    case tanh:
    case erf:
    case log:
    case softplus: return rounding + approximate;
    case gelu:
    case gelu_tanh:
    case silu:
    case sin:
    case cos: return rounding + approximate * std::max(1.0, std::abs(a));
    case tan:
    case asin:
    case acos:
    case atan:
    case sinh:
    case cosh:
    case asinh:
    case acosh:
    case atanh: return std::isinf(value) ? 0 : rounding;
    case exp: return value == 0 ? 0 : rounding * (1 + std::abs(a));
    case power: return value == 0 ? 0 : rounding * (4 + std::abs(std::log(std::abs(value))));
    default: return 0;
  }
}

}  // namespace

// What the arguments' errors can do is found by trying each at both of its ends. That holds at a
// kink or a step too, where a derivative would say nothing.
Estimate estimate(const Instruction& instruction, const std::array<Estimate, 3>& arguments) {
  const auto value_at = [&instruction](const std::array<double, 3>& x) {
    return instruction.gradient
               ? x[1] * slope(instruction.function, instruction.parameter, x[0])
               : evaluate(instruction.function, instruction.parameter, x[0], x[1], x[2]);
  };
  const std::array values{arguments[0].value, arguments[1].value, arguments[2].value};
  const double value = value_at(values);
  double tolerance = own_error(instruction, values[0], values[1], value);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const double reach = arguments.at(i).tolerance;
    const bool is_unused = instruction.function == Function::where && i > 0 &&
                           arguments[0].tolerance == 0 && (values[0] != 0) != (i == 1);
    if (reach == 0 || is_unused) {
      continue;
    }
    double moved = std::isfinite(reach) ? 0 : std::numeric_limits<double>::infinity();
    for (const double step : {-reach, reach}) {
      std::array other = values;
      other.at(i) += step;
      moved = std::fmax(moved, std::abs(value_at(other) - value));
    }
    tolerance += moved;
  }
  // Two values may meet between their ends.
  const double together = arguments[0].tolerance + arguments[1].tolerance;
  if (instruction.function >= Function::equal && instruction.function <= Function::less_equal &&
      together > 0 && std::abs(values[0] - values[1]) <= together) {
    tolerance = 1;
  }
  return {value, tolerance};
}

Estimate activated(Activation activation, Estimate x) {
  return activation ? estimate({activation.kind, false, activation.parameter}, {x}) : x;
}

Estimate times_slope(Activation activation, Estimate v, Estimate dy) {
  return activation ? estimate({activation.kind, true, activation.parameter}, {v, dy}) : dy;
}

}  // namespace engine
