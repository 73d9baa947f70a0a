// The normal distribution, of which GELU is made.
#if defined(CPU_NORMAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_NORMAL_INL
#undef CPU_NORMAL_INL
#else
#define CPU_NORMAL_INL
#endif

#include <array>

#include "plugins/backends/cpu/simd/vector-inl.hpp"
#include "plugins/backends/graph/normal_tail.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// Each step waits for the one before, so several vectors take each step together.
template <int Count, size_t Terms>
HWY_INLINE void polynomials(const Vector (&x)[Count], const std::array<float, Terms>& falling,
                            Vector (&sums)[Count]) {
  HWY_UNROLL(10)
  for (size_t term = 1; term < Terms; ++term) {
    HWY_UNROLL(6)
    for (int i = 0; i < Count; ++i) {
      sums[i] = hn::MulAdd(term == 1 ? hn::Set(Tag(), falling[0]) : sums[i], x[i],
                           hn::Set(Tag(), falling[term]));
    }
  }
}

// The distribution's share below each x. The fit of the power is minimax too.
template <int Count>
HWY_INLINE void shares_below(const Vector (&x)[Count], Vector (&shares)[Count]) {
  constexpr std::array power_of_fraction{0.00132647429F, 0.00967151803F, 0.0555073376F,
                                         0.24022242F,    0.693146978F,   1.0F};
  const Tag tag;
  // Adding this leaves a whole number, plus the exponent's bias, in a float's lowest bits.
  const Vector shifter = hn::Set(tag, 0x1.8p23F + 127);
  Vector arguments[Count];
  Vector powers[Count];
  HWY_UNROLL(6)
  for (int i = 0; i < Count; ++i) {
    arguments[i] = hn::Abs(x[i]);
  }
  polynomials(arguments, engine::log_of_normal_tail, powers);
  HWY_UNROLL(6)
  for (int i = 0; i < Count; ++i) {
    // This least power gives exactly 0.
    const Vector power = hn::Max(hn::Set(tag, -127), powers[i]);
    powers[i] = hn::Add(power, shifter);
    arguments[i] = hn::Sub(power, hn::Sub(powers[i], shifter));
  }
  polynomials(arguments, power_of_fraction, shares);
  HWY_UNROLL(6)
  for (int i = 0; i < Count; ++i) {
    const auto whole = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), powers[i]));
    const Vector tail = hn::Mul(shares[i], hn::BitCast(tag, whole));
    shares[i] = hn::IfThenElse(hn::Lt(x[i], hn::Zero(tag)), tail, hn::Sub(hn::Set(tag, 1), tail));
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
