#include "plugins/backends/cpu/simd/peak.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/nanobenchmark.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

double multiply_and_add(int64_t rounds) {
  // Enough to hide the latency of every multiplier, with a register left for the constant.
  constexpr int chains = HWY_REGISTERS * 3 / 4;
  const Tag tag;
  const Vector factor = hn::Set(tag, 0.75F * static_cast<float>(hwy::Unpredictable1()));
  Vector sums[chains];
  HWY_UNROLL(24)
  for (int i = 0; i < chains; ++i) {
    sums[i] = hn::Iota(tag, i);
  }
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) {
      sum = hn::MulAdd(sum, factor, factor);
    }
  }
  HWY_UNROLL(24)
  for (const Vector& sum : sums) {
    hwy::PreventElision(hn::ReduceSum(tag, sum));
  }
  return 2 * static_cast<double>(rounds * chains * lanes);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply_and_add);

double multiply_and_add(int64_t rounds) {
  return HWY_DYNAMIC_DISPATCH(multiply_and_add)(rounds);
}

}  // namespace cpu
#endif
