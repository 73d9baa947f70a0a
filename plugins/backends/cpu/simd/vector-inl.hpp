// The vector of floats of the instruction set that is being compiled.
#if defined(CPU_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_VECTOR_INL
#undef CPU_VECTOR_INL
#else
#define CPU_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "plugins/backends/cpu/simd/multiply.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, line_floats>;
using Vector = hn::Vec<Tag>;
constexpr int64_t lanes = hn::MaxLanes(Tag());

// The width of a matrix product's register tile, and of the panels of its right operand.
constexpr int tile_vectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int64_t tile_columns = tile_vectors * lanes;
constexpr int64_t panel_columns = HWY_MAX(tile_columns, line_floats);

// A NaN stays one.
HWY_INLINE Vector clamped(Vector x, Vector least, Vector most) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  // Of a NaN and a number, these give the second argument.
  return hn::Min(most, hn::Max(least, x));
#else
  return hn::IfThenElse(hn::Gt(x, most), most, hn::IfThenElse(hn::Lt(x, least), least, x));
#endif
}

// These touch at most `count` elements, which need not be aligned. The other lanes load as zero.
template <class D>
HWY_INLINE hn::Vec<D> load_up_to(D tag, const hn::TFromD<D>* from, int64_t count) {
  return HWY_LIKELY(count >= lanes) ? hn::LoadU(tag, from) : hn::LoadN(tag, from, count);
}
template <class D>
HWY_INLINE void store_up_to(hn::Vec<D> values, D tag, hn::TFromD<D>* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes)) {
    hn::StoreU(values, tag, to);
  } else {
    hn::StoreN(values, tag, to, count);
  }
}

// A bf16 is the upper half of a float.
HWY_INLINE Vector load_bf16_up_to(const uint16_t* from, int64_t count) {
  const auto halves = load_up_to(hn::Rebind<uint16_t, Tag>(), from, count);
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), halves)));
}

// Calls body(first, count) for each vector, where `count` is a constant for all but the last.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    body(i, lanes);
  }
  if (i < count) {
    body(i, count - i);
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
