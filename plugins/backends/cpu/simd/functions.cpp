// Each function is one loop over whole vectors. What is left of a run goes through the same loop
// by way of a padded copy. Powers, remainders and the trigonometric functions are the C library's.
#include "plugins/backends/cpu/simd/functions.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/functions.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/activations-inl.hpp"
#include "plugins/backends/cpu/simd/normal-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

HWY_INLINE Vector all(double value) {
  return hn::Set(Tag(), static_cast<float>(value));
}

HWY_INLINE Vector truth(hn::Mask<Tag> mask) {
  return hn::IfThenElseZero(mask, all(1));
}

HWY_INLINE hn::Mask<Tag> is_zero(Vector x) {
  return hn::Eq(x, all(0));
}

// Highway's functions are defined only for arguments with a finite result.
HWY_INLINE Vector exp_of(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Tag(), hn::Min(x, all(100))));
}

HWY_INLINE Vector log_of(Vector x) {
  const Vector extreme = hn::IfThenElse(is_zero(x), all(-infinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(hn::Gt(x, all(0)), hn::IsFinite(x)), hn::Log(Tag(), x), extreme);
}

// x / (1 + exp(-gate))
HWY_INLINE Vector gated(Vector x, Vector gate) {
  return hn::Div(x, hn::Add(all(1), exp_of(hn::Neg(gate))));
}

template <size_t Count>
HWY_INLINE Vector polynomial(Vector x, const std::array<double, Count>& falling) {
  Vector sum = all(falling[0]);
  HWY_UNROLL(10)
  for (size_t i = 1; i < Count; ++i) {
    sum = hn::MulAdd(sum, x, all(falling[i]));
  }
  return sum;
}

// erfc(|x|), by a Chebyshev fit whose relative error is 1.2e-7 everywhere.
HWY_INLINE Vector tail_of(Vector x) {
  constexpr std::array fit{0.17087277,  -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                           -0.18628806, 0.09678418,  0.37409196, 1.00002368,  -1.26551223};
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.5), all(1)));
  return hn::Mul(t, hn::Exp(Tag(), hn::NegMulAdd(x, x, polynomial(t, fit))));
}

HWY_INLINE Vector erf_of(Vector x) {
  constexpr std::array taylor{-1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0};
  const Vector small = hn::Mul(hn::Mul(x, all(engine::root_of_two_over_pi / engine::root_of_half)),
                               polynomial(hn::Mul(x, x), taylor));
  return hn::IfThenElse(hn::Ge(hn::Abs(x), all(0.5)), hn::CopySign(hn::Sub(all(1), tail_of(x)), x),
                        small);
}

HWY_INLINE Vector share_below(Vector x) {
  const Vector one[]{x};
  Vector share[1];
  shares_below(one, share);
  return share[0];
}

// The derivative of x times a sigmoid, where `steepness` is that of the sigmoid's argument.
HWY_INLINE Vector gated_slope(Vector x, Vector argument, Vector steepness) {
  const Vector gate = gated(all(1), argument);
  return hn::MulAdd(hn::Mul(hn::Mul(x, gate), hn::Sub(all(1), gate)), steepness, gate);
}

// x's factor in the argument of gelu_tanh's sigmoid or, with three times the cubic, its derivative.
HWY_INLINE Vector gelu_factor(Vector x, double cubic) {
  constexpr double steepness = 2 * engine::root_of_two_over_pi;
  return hn::MulAdd(hn::Mul(x, x), all(steepness * cubic), all(steepness));
}

HWY_INLINE Vector hard_gate(Vector x) {
  return hn::Mul(clamped(hn::Add(x, all(3)), all(0), all(6)), all(1.0 / 6));
}

template <Function Kind>
HWY_INLINE Vector value_of(Vector parameter, Vector a, Vector b, Vector c) {
  using enum Function;
  // clang-format off
  if constexpr (engine::is_simple_activation(Kind)) { return activate<Kind>(parameter, a); }
  else if constexpr (Kind == gelu) { return hn::Mul(a, share_below(a)); }
  else if constexpr (Kind == gelu_tanh) { return gated(a, hn::Mul(a, gelu_factor(a, engine::gelu_cubic))); }
  else if constexpr (Kind == silu) { return gated(a, a); }
  else if constexpr (Kind == hard_swish) { return hn::Mul(a, hard_gate(a)); }
  else if constexpr (Kind == hard_sigmoid) { return hard_gate(a); }
  else if constexpr (Kind == softplus) {
    return hn::Add(activate<relu>(parameter, a), hn::Log1p(Tag(), exp_of(hn::Neg(hn::Abs(a)))));
  }
  else if constexpr (Kind == exp) { return exp_of(a); }
  else if constexpr (Kind == log) { return log_of(a); }
  else if constexpr (Kind == sqrt) { return hn::Sqrt(a); }
  else if constexpr (Kind == rsqrt) { return hn::Div(all(1), hn::Sqrt(a)); }
  else if constexpr (Kind == reciprocal) { return hn::Div(all(1), a); }
  else if constexpr (Kind == negate) { return hn::Neg(a); }
  else if constexpr (Kind == abs) { return hn::Abs(a); }
  else if constexpr (Kind == erf) { return erf_of(a); }
  else if constexpr (Kind == floor) { return hn::Floor(a); }
  else if constexpr (Kind == round) { return hn::Round(a); }
  else if constexpr (Kind == truncate) { return hn::Trunc(a); }
  else if constexpr (Kind == is_nan) { return truth(hn::IsNaN(a)); }
  else if constexpr (Kind == logical_not) { return truth(is_zero(a)); }
  else if constexpr (Kind == add) { return hn::Add(a, b); }
  else if constexpr (Kind == subtract) { return hn::Sub(a, b); }
  else if constexpr (Kind == multiply) { return hn::Mul(a, b); }
  else if constexpr (Kind == divide) { return hn::Div(a, b); }
  else if constexpr (Kind == maximum) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }
  else if constexpr (Kind == minimum) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }
  else if constexpr (Kind == equal) { return truth(hn::Eq(a, b)); }
  else if constexpr (Kind == not_equal) { return truth(hn::Not(hn::Eq(a, b))); }
  else if constexpr (Kind == less) { return truth(hn::Lt(a, b)); }
  else if constexpr (Kind == less_equal) { return truth(hn::Le(a, b)); }
  else if constexpr (Kind == logical_and) { return truth(hn::Not(hn::Or(is_zero(a), is_zero(b)))); }
  else if constexpr (Kind == logical_or) { return truth(hn::Not(hn::And(is_zero(a), is_zero(b)))); }
  else if constexpr (Kind == where) { return hn::IfThenElse(is_zero(a), c, b); }
  else { static_assert(Kind == constant); return parameter; }
  // clang-format on
}

// For functions other than the simple activations.
template <Function Kind>
HWY_INLINE Vector slope_of(Vector v) {
  using enum Function;
  const auto above = hn::Gt(v, all(-3));
  const auto below = hn::Lt(v, all(3));
  const Vector square = hn::Mul(v, v);
  // clang-format off
  if constexpr (Kind == gelu) {
    return hn::MulAdd(hn::Mul(v, all(engine::root_of_two_over_pi / 2)),
                      exp_of(hn::Mul(square, all(-0.5))), share_below(v));
  }
  else if constexpr (Kind == gelu_tanh) {
    return gated_slope(v, hn::Mul(v, gelu_factor(v, engine::gelu_cubic)),
                       gelu_factor(v, 3 * engine::gelu_cubic));
  }
  else if constexpr (Kind == silu) { return gated_slope(v, v, all(1)); }
  else if constexpr (Kind == hard_swish) {
    return hn::IfThenElseZero(above, hn::IfThenElse(below, hn::MulAdd(v, all(1.0 / 3), all(0.5)), all(1)));
  }
  else if constexpr (Kind == hard_sigmoid) { return hn::IfThenElseZero(hn::And(above, below), all(1.0 / 6)); }
  else if constexpr (Kind == softplus) { return gated(all(1), v); }
  else if constexpr (Kind == exp) { return v; }
  else if constexpr (Kind == log) { return hn::Div(all(1), v); }
  else if constexpr (Kind == sqrt) { return hn::Div(all(0.5), v); }
  else if constexpr (Kind == rsqrt) { return hn::Mul(square, hn::Mul(v, all(-0.5))); }
  else if constexpr (Kind == reciprocal) { return hn::Neg(square); }
  else if constexpr (Kind == abs) { return hn::Sub(truth(hn::Gt(v, all(0))), truth(hn::Lt(v, all(0)))); }
  else {
    static_assert(Kind == erf);
    return hn::Mul(all(engine::root_of_two_over_pi / engine::root_of_half), exp_of(hn::Neg(square)));
  }
  // clang-format on
}

// All three arguments can be read, and `count` is a whole number of vectors.
using Loop = void (*)(float parameter, const float* a, const float* b, const float* c,
                      float* result, int64_t count);

template <Function Kind, bool Gradient>
void loop(float parameter, const float* a, const float* b, const float* c, float* result,
          int64_t count) {
  const Tag tag;
  const Vector parameters = hn::Set(tag, parameter);
  for (int64_t i = 0; i < count; i += lanes) {
    const Vector first = hn::LoadU(tag, a + i);
    const Vector second = hn::LoadU(tag, b + i);
    if constexpr (!Gradient) {
      hn::StoreU(value_of<Kind>(parameters, first, second, hn::LoadU(tag, c + i)), tag, result + i);
    } else if constexpr (engine::is_simple_activation(Kind)) {
      hn::StoreU(times_slope<Kind>(parameters, first, second), tag, result + i);
    } else {
      hn::StoreU(hn::Mul(second, slope_of<Kind>(first)), tag, result + i);
    }
  }
}

template <Function Kind, bool Gradient>
constexpr Loop loop_for() {
  using enum Function;
  if constexpr (Gradient
                    ? Kind > erf || Kind == negate
                    : (Kind >= sin && Kind <= atanh) || (Kind >= power && Kind <= bitwise_and)) {
    return nullptr;
  } else {
    return loop<Kind, Gradient>;
  }
}

template <size_t... Kinds>
constexpr auto loops_for(std::index_sequence<Kinds...> /*kinds*/) {
  return std::array{std::array{loop_for<static_cast<Function>(Kinds), false>(),
                               loop_for<static_cast<Function>(Kinds), true>()}...};
}

}  // namespace

// Returns false for a function that has no loop.
bool apply_vectors(Operation operation, const std::array<const float*, 3>& arguments, float* result,
                   int64_t count) {
  static constexpr auto loops =
      loops_for(std::make_index_sequence<static_cast<size_t>(Function::constant) + 1>());
  const Loop run = loops[static_cast<size_t>(operation.function)][operation.gradient ? 1 : 0];
  if (run == nullptr) {
    return false;
  }
  const auto argument = [&](size_t k) { return arguments[k] != nullptr ? arguments[k] : result; };
  const int64_t whole = count / lanes * lanes;
  run(operation.parameter, argument(0), argument(1), argument(2), result, whole);
  if (whole < count) {
    float rest[3][lanes];
    for (size_t k = 0; k < arguments.size(); ++k) {
      hn::StoreU(hn::LoadN(Tag(), argument(k) + whole, count - whole), Tag(), rest[k]);
    }
    run(operation.parameter, rest[0], rest[1], rest[2], rest[0], lanes);
    hn::StoreN(hn::LoadU(Tag(), rest[0]), Tag(), result + whole, count - whole);
  }
  return true;
}

double exponentiate(const float* x, float largest, float* result, int64_t count) {
  double total = 0;
  for (int64_t first = 0; first < count; first += summed_stretch) {
    const int64_t end = std::min(first + summed_stretch, count);
    for (int64_t i = first; i < end; i += lanes) {
      const Vector shifted = hn::Sub(load_up_to(Tag(), x + i, end - i), all(largest));
      store_up_to(exp_of(shifted), Tag(), result + i, end - i);
    }
    total += sum_of(result + first, end - first);
  }
  return total;
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(apply_vectors);
HWY_EXPORT(exponentiate);

void apply(Operation operation, const std::array<const float*, 3>& arguments, float* result,
           int64_t count) {
  if (HWY_DYNAMIC_DISPATCH(apply_vectors)(operation, arguments, result, count)) {
    return;
  }
  const auto [function, parameter, gradient] = operation;
  for (int64_t i = 0; i < count; ++i) {
    const float a = arguments[0][i];
    const float b = arguments[1] != nullptr ? arguments[1][i] : 0;
    if (gradient) {
      result[i] = b * engine::slope(function, parameter, a);
    } else if (function == engine::Function::power && b == 2) {
      result[i] = a * a;
    } else {
      result[i] = engine::evaluate(function, parameter, a, b);
    }
  }
}

double exponentiate(const float* x, float largest, float* result, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(exponentiate)(x, largest, result, count);
}

}  // namespace cpu
#endif
