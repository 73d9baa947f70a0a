// The elementwise functions: one table of their values and derivatives.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <plugbench/portable.hpp>
#include <string>
#include <type_traits>

namespace engine {

// clang-format off
enum class Function {
  // Those that any kernel with an activation can end in.
  none, relu, relu6, leaky_relu, elu, selu, sigmoid, tanh,
  // The others of one argument.
  gelu, gelu_tanh, silu, hard_swish, hard_sigmoid, softplus, exp, log, sqrt, rsqrt, reciprocal,
  negate, abs, erf, sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  floor, round, truncate, is_nan, logical_not,
  // Of two, of three and of none.
  add, subtract, multiply, divide, power, fmod, quotient, bitwise_and, maximum, minimum,
  equal, not_equal, less, less_equal, logical_and, logical_or,
  where, constant
};
// clang-format on

struct FunctionInfo {
  enum class Result { real, like_arguments, integer, boolean };
  enum class Slope { none, of_input, of_output };  // what `slope` takes

  const char* name;
  int arguments;
  Result result = Result::real;
  Slope slope = Slope::none;
};

inline const FunctionInfo& info_of(Function function) {
  using Result = FunctionInfo::Result;
  constexpr auto real = Result::real;
  constexpr auto alike = Result::like_arguments;
  constexpr auto boolean = Result::boolean;
  constexpr auto input = FunctionInfo::Slope::of_input;
  constexpr auto output = FunctionInfo::Slope::of_output;
  // clang-format off
  static constexpr std::array<FunctionInfo, static_cast<size_t>(Function::constant) + 1> table{{
      {"none", 1, real, output},       {"relu", 1, real, output},  {"relu6", 1, real, output},
      {"leaky_relu", 1, real, output}, {"elu", 1, real, output},   {"selu", 1, real, output},
      {"sigmoid", 1, real, output},    {"tanh", 1, real, output},  {"gelu", 1, real, input},
      {"gelu_tanh", 1, real, input},   {"silu", 1, real, input},   {"hard_swish", 1, real, input},
      {"hard_sigmoid", 1, real, input}, {"softplus", 1, real, input}, {"exp", 1, real, output},
      {"log", 1, real, input},         {"sqrt", 1, real, output},  {"rsqrt", 1, real, output},
      {"reciprocal", 1, real, output}, {"negate", 1, alike},       {"abs", 1, alike, input},
      {"erf", 1, real, input},         {"sin", 1, real, input},    {"cos", 1, real, input},
      {"tan", 1, real, output},        {"asin", 1, real, input},   {"acos", 1, real, input},
      {"atan", 1, real, input},        {"sinh", 1, real, input},   {"cosh", 1, real, input},
      {"asinh", 1, real, input},       {"acosh", 1, real, input},  {"atanh", 1, real, input},
      {"floor", 1, alike},             {"round", 1, alike},        {"truncate", 1, Result::integer},
      {"is_nan", 1, boolean},          {"logical_not", 1, boolean},
      {"add", 2, alike},               {"subtract", 2, alike},     {"multiply", 2, alike},
      {"divide", 2},                   {"power", 2},               {"fmod", 2},
      {"quotient", 2, Result::integer}, {"bitwise_and", 2, Result::integer}, {"maximum", 2, alike},
      {"minimum", 2, alike},           {"equal", 2, boolean},      {"not_equal", 2, boolean},
      {"less", 2, boolean},            {"less_equal", 2, boolean}, {"logical_and", 2, boolean},
      {"logical_or", 2, boolean},      {"where", 3, alike},        {"constant", 0}}};
  // clang-format on
  return table.at(static_cast<size_t>(function));
}

inline const char* name_of(Function function) {
  return info_of(function).name;
}

// These never fall, and their slopes follow from their outputs. So a kernel can end in one without
// keeping its input, and a max pool can come before or after it.
constexpr bool is_simple_activation(Function function) {
  return function <= Function::tanh;
}

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;
constexpr double gelu_cubic = 0.044715;
constexpr double root_of_two_over_pi = 0.7978845608028654;
constexpr double root_of_half = 0.7071067811865476;

// A function of one argument, as the end of a kernel.
struct Activation {
  Function kind = Function::none;
  double parameter = 0;  // the slope of leaky_relu, or the alpha of elu

  explicit operator bool() const { return kind != Function::none; }
};

// For the simple activations alone. A NaN stays a NaN, or a diverged run would look healthy.
template <class T>
PB_HOST_DEVICE T activate(Function kind, T parameter, T x) {
  switch (kind) {
    case Function::relu: return x < 0 ? 0 : x;
    case Function::relu6: return x < 0 ? 0 : (x > 6 ? 6 : x);
    case Function::leaky_relu: return x > 0 ? x : parameter * x;
    case Function::elu: return x > 0 ? x : parameter * std::expm1(x);
    case Function::selu: return T(selu_scale) * (x > 0 ? x : T(selu_alpha) * std::expm1(x));
    case Function::sigmoid: return 1 / (1 + std::exp(-x));
    case Function::tanh: return std::tanh(x);
    default: return x;
  }
}

// For the simple activations alone.
template <class T>
PB_HOST_DEVICE T slope_at_output(Function kind, T parameter, T y) {
  switch (kind) {
    case Function::relu: return y > 0 ? 1 : 0;
    case Function::relu6: return y > 0 && y < 6 ? 1 : 0;
    case Function::leaky_relu: return y > 0 ? 1 : parameter;
    case Function::elu: return y > 0 ? 1 : y + parameter;
    case Function::selu: return y > 0 ? T(selu_scale) : y + T(selu_scale * selu_alpha);
    case Function::sigmoid: return y * (1 - y);
    case Function::tanh: return 1 - y * y;
    default: return 1;
  }
}

// Any function. Truth is 1 as a result, and anything but 0 as an argument.
template <class T>
PB_HOST_DEVICE T evaluate(Function function, T parameter, T a, T b = 0, T c = 0) {
  switch (function) {
    case Function::gelu: return a * std::erfc(-a * T(root_of_half)) / 2;
    case Function::gelu_tanh:
      return a / (1 + std::exp(-2 * T(root_of_two_over_pi) * (a + T(gelu_cubic) * a * a * a)));
    case Function::silu: return a / (1 + std::exp(-a));
    case Function::hard_swish: return a * activate(Function::relu6, parameter, a + 3) / 6;
    case Function::hard_sigmoid: return activate(Function::relu6, parameter, a + 3) / 6;
    case Function::softplus: return (a < 0 ? 0 : a) + std::log1p(std::exp(-std::fabs(a)));
    case Function::exp: return std::exp(a);
    case Function::log: return std::log(a);
    case Function::sqrt: return std::sqrt(a);
    case Function::rsqrt: return 1 / std::sqrt(a);
    case Function::reciprocal: return 1 / a;
    case Function::negate: return -a;
    case Function::abs: return std::fabs(a);
    case Function::erf: return std::erf(a);
    case Function::sin: return std::sin(a);
    case Function::cos: return std::cos(a);
    case Function::tan: return std::tan(a);
    case Function::asin: return std::asin(a);
    case Function::acos: return std::acos(a);
    case Function::atan: return std::atan(a);
    case Function::sinh: return std::sinh(a);
    case Function::cosh: return std::cosh(a);
    case Function::asinh: return std::asinh(a);
    case Function::acosh: return std::acosh(a);
    case Function::atanh: return std::atanh(a);
    case Function::floor: return std::floor(a);
    case Function::round: return std::rint(a);
    case Function::truncate: return std::trunc(a);
    case Function::is_nan: return std::isnan(a) ? 1 : 0;
    case Function::logical_not: return a == 0 ? 1 : 0;
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::divide: return a / b;
    case Function::power: return std::pow(a, b);
    case Function::fmod: return std::fmod(a, b);
    case Function::quotient: return b == 0 ? 0 : std::trunc(a / b);
    case Function::bitwise_and: return T(static_cast<int64_t>(a) & static_cast<int64_t>(b));
    case Function::maximum: return a > b || std::isnan(a) ? a : b;
    case Function::minimum: return a < b || std::isnan(a) ? a : b;
    case Function::equal: return a == b ? 1 : 0;
    case Function::not_equal: return a != b ? 1 : 0;
    case Function::less: return a < b ? 1 : 0;
    case Function::less_equal: return a <= b ? 1 : 0;
    case Function::logical_and: return a != 0 && b != 0 ? 1 : 0;
    case Function::logical_or: return a != 0 || b != 0 ? 1 : 0;
    case Function::where: return a != 0 ? b : c;
    case Function::constant: return parameter;
    default: return activate(function, parameter, a);
  }
}

// The derivative of a function of one argument. `v` is its input or its output, as the table says.
template <class T>
PB_HOST_DEVICE T slope(Function function, T parameter, T v) {
  switch (function) {
    case Function::gelu:
      return (std::erfc(-v * T(root_of_half)) + v * T(root_of_two_over_pi) * std::exp(-v * v / 2)) /
             2;
    case Function::gelu_tanh: {
      const T steepness = 2 * T(root_of_two_over_pi);
      const T gate = 1 / (1 + std::exp(-steepness * (v + T(gelu_cubic) * v * v * v)));
      return gate + v * gate * (1 - gate) * steepness * (1 + 3 * T(gelu_cubic) * v * v);
    }
    case Function::silu: {
      const T gate = 1 / (1 + std::exp(-v));
      return gate + v * gate * (1 - gate);
    }
    case Function::hard_swish: return v <= -3 ? 0 : (v < 3 ? v / 3 + T{0.5} : 1);
    case Function::hard_sigmoid: return v > -3 && v < 3 ? T{1} / 6 : 0;
    case Function::softplus: return 1 / (1 + std::exp(-v));
    case Function::exp: return v;
    case Function::log: return 1 / v;
    case Function::sqrt: return T{0.5} / v;
    case Function::rsqrt: return -v * v * v / 2;
    case Function::reciprocal: return -v * v;
    case Function::abs: return v < 0 ? -1 : (v > 0 ? 1 : 0);
    case Function::erf: return T(root_of_two_over_pi / root_of_half) * std::exp(-v * v);
    case Function::sin: return std::cos(v);
    case Function::cos: return -std::sin(v);
    case Function::tan: return 1 + v * v;
    case Function::asin: return 1 / std::sqrt((1 - v) * (1 + v));
    case Function::acos: return -1 / std::sqrt((1 - v) * (1 + v));
    case Function::atan: return 1 / (1 + v * v);
    case Function::sinh: return std::cosh(v);
    case Function::cosh: return std::sinh(v);
    case Function::asinh: return 1 / std::sqrt(1 + v * v);
    case Function::acosh: return 1 / std::sqrt((v - 1) * (v + 1));
    case Function::atanh: return 1 / ((1 - v) * (1 + v));
    default: return slope_at_output(function, parameter, v);
  }
}

// Calls `body` with a simple activation as a constant, so that a loop in it has no switch.
template <int First = 0, class Body>
void with_constant(Function kind, const Body& body) {
  if (kind == static_cast<Function>(First)) {
    body(std::integral_constant<Function, static_cast<Function>(First)>{});
  } else if constexpr (First < static_cast<int>(Function::tanh)) {
    with_constant<First + 1>(kind, body);
  }
}

// What a fused activation adds to the name of a kernel.
inline std::string suffix_of(Activation fused) {
  return fused ? std::string(" + ") + name_of(fused.kind) : "";
}

}  // namespace engine
