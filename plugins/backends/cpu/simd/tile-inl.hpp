// A matrix product's tile of sums, which stays in registers.
#if defined(CPU_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_TILE_INL
#undef CPU_TILE_INL
#else
#define CPU_TILE_INL
#endif

#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// Calls body(sum, row, column) for each sum of a tile, in straight code.
template <int Rows, int Vectors, class Body>
HWY_INLINE void for_each_sum(Vector (&sums)[Rows][Vectors], const Body& body) {
  HWY_UNROLL(6)
  for (int row = 0; row < Rows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      body(sums[row][i], row, i * lanes);
    }
  }
}

// One step of the depth: the element `at` of each row, times a row of the panel.
template <int Rows, int Vectors>
HWY_INLINE void add_step(Vector (&sums)[Rows][Vectors], const float* const (&rows)[Rows],
                         int64_t at, const float* panel) {
  const Tag tag;
  Vector columns[Vectors];
  HWY_UNROLL(4)
  for (int i = 0; i < Vectors; ++i) {
    columns[i] = hn::LoadU(tag, panel + i * lanes);
  }
  HWY_UNROLL(6)
  for (int row = 0; row < Rows; ++row) {
    const Vector factor = hn::Set(tag, rows[row][at]);
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      sums[row][i] = hn::MulAdd(factor, columns[i], sums[row][i]);
    }
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
