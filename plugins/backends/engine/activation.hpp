// The activation functions. Each one's slope follows from its output, so that the backward pass
// never needs its input, and the input can be overwritten.
#pragma once

#include <cmath>
#include <plugbench/portable.hpp>
#include <string>
#include <type_traits>

namespace engine {

enum class Curve { none, relu, relu6, leaky_relu, elu, selu, sigmoid, tanh };

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

struct Activation {
  Curve curve = Curve::none;
  double parameter = 0;  // the slope of leaky_relu, or the alpha of elu

  explicit operator bool() const { return curve != Curve::none; }
};

// A NaN stays a NaN, or a diverged run would look healthy.
template <class T>
PB_HOST_DEVICE T activate(Curve curve, T parameter, T x) {
  switch (curve) {
    case Curve::none: return x;
    case Curve::relu: return x < 0 ? 0 : x;
    case Curve::relu6: return x < 0 ? 0 : (x > 6 ? 6 : x);
    case Curve::leaky_relu: return x > 0 ? x : parameter * x;
    case Curve::elu: return x > 0 ? x : parameter * std::expm1(x);
    case Curve::selu: return T{selu_scale} * (x > 0 ? x : T{selu_alpha} * std::expm1(x));
    case Curve::sigmoid: return 1 / (1 + std::exp(-x));
    case Curve::tanh: return std::tanh(x);
  }
  return x;
}

template <class T>
PB_HOST_DEVICE T slope_at_output(Curve curve, T parameter, T y) {
  switch (curve) {
    case Curve::none: return 1;
    case Curve::relu: return y > 0 ? 1 : 0;
    case Curve::relu6: return y > 0 && y < 6 ? 1 : 0;
    case Curve::leaky_relu: return y > 0 ? 1 : parameter;
    case Curve::elu: return y > 0 ? 1 : y + parameter;
    case Curve::selu: return y > 0 ? T{selu_scale} : y + T{selu_scale * selu_alpha};
    case Curve::sigmoid: return y * (1 - y);
    case Curve::tanh: return 1 - y * y;
  }
  return 1;
}

// Calls `body` with the curve as a constant, so that a loop in it has no switch.
template <int First = 0, class Body>
void with_constant(Curve curve, const Body& body) {
  if (curve == static_cast<Curve>(First)) {
    body(std::integral_constant<Curve, static_cast<Curve>(First)>{});
  } else if constexpr (First < static_cast<int>(Curve::tanh)) {
    with_constant<First + 1>(curve, body);
  }
}

inline const char* name_of(Curve curve) {
  constexpr const char* names[] = {"none", "relu", "relu6",   "leaky_relu",
                                   "elu",  "selu", "sigmoid", "tanh"};
  return names[static_cast<int>(curve)];
}

// What a fused activation adds to the name of a kernel.
inline std::string suffix_of(Activation fused) {
  return fused ? std::string(" + ") + name_of(fused.curve) : "";
}

}  // namespace engine
