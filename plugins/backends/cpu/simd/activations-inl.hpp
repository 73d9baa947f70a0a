// The functions of graph/functions.hpp, for a vector.
#if defined(CPU_CURVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_CURVES_INL
#undef CPU_CURVES_INL
#else
#define CPU_CURVES_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include "plugins/backends/cpu/simd/vector-inl.hpp"
#include "plugins/backends/graph/functions.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

using engine::Function;

// Highway's exponentials are defined only so far. A NaN stays one.
HWY_INLINE Vector bounded(Vector x) {
  const Vector limit = hn::Set(Tag(), 80);
  return hn::IfThenElse(hn::Gt(hn::Abs(x), limit), hn::CopySign(limit, x), x);
}

template <Function Kind>
HWY_INLINE Vector activate(Vector parameter, Vector x) {
  const Tag tag;
  const Vector zero = hn::Zero(tag);
  if constexpr (Kind == Function::relu) {
    return hn::IfThenZeroElse(hn::Lt(x, zero), x);
  } else if constexpr (Kind == Function::relu6) {
    const Vector six = hn::Set(tag, 6);
    return hn::IfThenElse(hn::Gt(x, six), six, activate<Function::relu>(parameter, x));
  } else if constexpr (Kind == Function::leaky_relu) {
    return hn::IfThenElse(hn::Gt(x, zero), x, hn::Mul(parameter, x));
  } else if constexpr (Kind == Function::elu) {
    return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(parameter, hn::Expm1(tag, bounded(x))), x);
  } else if constexpr (Kind == Function::selu) {
    return hn::Mul(hn::Set(tag, float{engine::selu_scale}),
                   activate<Function::elu>(hn::Set(tag, float{engine::selu_alpha}), x));
  } else if constexpr (Kind == Function::sigmoid) {
    const Vector one = hn::Set(tag, 1);
    return hn::IfThenElse(hn::IsNaN(x), x,
                          hn::Div(one, hn::Add(one, hn::Exp(tag, bounded(hn::Neg(x))))));
  } else if constexpr (Kind == Function::tanh) {
    return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(tag, x));
  } else {
    return x;
  }
}

// The gradient before the activation, from the one after it and its result.
template <Function Kind>
HWY_INLINE Vector times_slope(Vector parameter, Vector y, Vector dy) {
  const Tag tag;
  const auto positive = hn::Gt(y, hn::Zero(tag));
  if constexpr (Kind == Function::relu) {
    return hn::IfThenElseZero(positive, dy);
  } else if constexpr (Kind == Function::relu6) {
    return hn::IfThenElseZero(hn::And(positive, hn::Lt(y, hn::Set(tag, 6))), dy);
  } else if constexpr (Kind == Function::leaky_relu) {
    return hn::IfThenElse(positive, dy, hn::Mul(parameter, dy));
  } else if constexpr (Kind == Function::elu) {
    return hn::IfThenElse(positive, dy, hn::Mul(hn::Add(y, parameter), dy));
  } else if constexpr (Kind == Function::selu) {
    const Vector floor = hn::Set(tag, static_cast<float>(engine::selu_scale * engine::selu_alpha));
    return hn::Mul(
        hn::IfThenElse(positive, hn::Set(tag, float{engine::selu_scale}), hn::Add(y, floor)), dy);
  } else if constexpr (Kind == Function::sigmoid) {
    return hn::Mul(hn::NegMulAdd(y, y, y), dy);
  } else if constexpr (Kind == Function::tanh) {
    return hn::Mul(hn::NegMulAdd(y, y, hn::Set(tag, 1)), dy);
  } else {
    return dy;
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
