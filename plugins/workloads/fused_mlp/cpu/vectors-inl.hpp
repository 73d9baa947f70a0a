// The vectors of one instruction set, and ways to cover a row with them.
//
// Highway includes this file once for each instruction set, so its guard toggles.
#if defined(FUSED_MLP_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_VECTORS_INL
#undef FUSED_MLP_VECTORS_INL
#else
#define FUSED_MLP_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, line_floats>;
using Vector = hn::Vec<Tag>;
constexpr int64_t lanes = hn::MaxLanes(Tag());

// Calls body(first column, vectors) for panels of up to `Most` vectors that cover the columns.
template <int Most, class Body>
HWY_INLINE void for_each_panel(int64_t columns, const Body& body, int64_t first = 0) {
  for (; first + Most * lanes <= columns; first += Most * lanes) {
    body(first, std::integral_constant<int, Most>());
  }
  if constexpr (Most > 1) {
    for_each_panel<Most / 2>(columns, body, first);
  }
}

// Calls body(first float, tag) for short vectors that cover a few floats, and touch no others.
template <int Most = 4, class Body>
HWY_INLINE void for_each_piece(int64_t floats, const Body& body, int64_t first = 0) {
  const hn::CappedTag<float, Most> tag;
  constexpr int64_t length = hn::MaxLanes(tag);
  for (; first + length <= floats; first += length) {
    body(first, tag);
  }
  if constexpr (length > 1) {
    for_each_piece<length / 2>(floats, body, first);
  }
}

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
