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
  return hn::IfThenElse(hn::Gt(x, most), most, hn::IfThenElse(hn::Lt(x, least), least, x));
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

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
