// What attention's kernels do with single vectors.
#if defined(CPU_ATTENTION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_ATTENTION_INL
#undef CPU_ATTENTION_INL
#else
#define CPU_ATTENTION_INL
#endif

#include <limits>
#include <numbers>

#include "plugins/backends/cpu/simd/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

HWY_INLINE Vector splat(float value) {
  return hn::Set(Tag(), value);
}

HWY_INLINE Vector hidden_scores() {
  return splat(-std::numeric_limits<float>::infinity());
}

HWY_INLINE Vector masked(Vector scores, Vector mask, bool selects) {
  return selects ? hn::IfThenElse(hn::Eq(mask, splat(0)), hidden_scores(), scores)
                 : hn::Add(scores, mask);
}

// exp(x) for an x below 88, in half the operations of Highway's. The polynomial is a minimax fit
// within ln(2) / 2 of 0, where it is off by 1e-7. A NaN stays one.
HWY_INLINE Vector quick_exp(Vector x) {
  const hn::RebindToUnsigned<Tag> bits;
  // Adding this leaves a whole number, plus the exponent's bias, in a float's lowest bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Vector rest =
      hn::NegMulAdd(hn::Sub(shifted, shifter), splat(std::numbers::ln2_v<float>), x);
  Vector sum = hn::MulAdd(splat(0.0082902296F), rest, splat(0.0418983915F));
  sum = hn::MulAdd(sum, rest, splat(0.166676401F));
  sum = hn::MulAdd(sum, rest, splat(0.499991461F));
  sum = hn::MulAdd(sum, rest, splat(0.999999705F));
  sum = hn::MulAdd(sum, rest, splat(1));
  const Vector power = hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87)), hn::Mul(sum, power));
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
