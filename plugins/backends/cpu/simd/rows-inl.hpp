// Vectors of floats from and to a row that holds fp32 or, if it is `narrow`, bf16.
#if defined(CPU_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_ROWS_INL
#undef CPU_ROWS_INL
#else
#define CPU_ROWS_INL
#endif

#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// These take the elements from `column` on, and none from `end` on.
HWY_INLINE Vector load_row(const std::byte* row, bool narrow, int64_t column, int64_t end) {
  if (!narrow) {
    return load_up_to(Tag(), reinterpret_cast<const float*>(row) + column, end - column);
  }
  return load_bf16_up_to(reinterpret_cast<const uint16_t*>(row) + column, end - column);
}

HWY_INLINE void store_row(Vector values, std::byte* row, bool narrow, int64_t column, int64_t end) {
  if (!narrow) {
    store_up_to(values, Tag(), reinterpret_cast<float*>(row) + column, end - column);
    return;
  }
  const hn::Rebind<uint16_t, Tag> halves;
  store_up_to(hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, Tag>(), values)), halves,
              reinterpret_cast<uint16_t*>(row) + column, end - column);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
