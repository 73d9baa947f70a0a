// The one-dimensional transforms of F(4, 3), which evaluate at 0, +a, -a, +b, -b and infinity:
//
//   results = A' ((G filter) * (B' inputs))
//
// The textbook's a = 1 and b = 2 spare a few multiplications, but with fused multiply-adds that
// gains nothing, and points on both sides of 1 lose less to rounding.
#if defined(CPU_WINOGRAD_MATRICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_WINOGRAD_MATRICES_INL
#undef CPU_WINOGRAD_MATRICES_INL
#else
#define CPU_WINOGRAD_MATRICES_INL
#endif

#include "plugins/backends/cpu/simd/vector-inl.hpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

constexpr float a = 0.625F;
constexpr float b = 1.5F;
constexpr float a2 = a * a;
constexpr float b2 = b * b;
// One over the product of a point's distances from the others.
constexpr float weight_0 = 1 / (a2 * b2);
constexpr float weight_a = 1 / (2 * a2 * (a2 - b2));
constexpr float weight_b = 1 / (2 * b2 * (b2 - a2));

HWY_INLINE Vector times(float factor, Vector x) {
  return hn::Mul(hn::Set(Tag(), factor), x);
}
// x + factor y
HWY_INLINE Vector plus(Vector x, float factor, Vector y) {
  return hn::MulAdd(hn::Set(Tag(), factor), y, x);
}
HWY_INLINE Vector minus(Vector x, float factor, Vector y) {
  return hn::NegMulAdd(hn::Set(Tag(), factor), y, x);
}

// B'
struct FromInputs {
  static constexpr int from = patch_side;
  static constexpr int to = patch_side;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = minus(x[4], b2, x[2]);
    const Vector odd_a = minus(x[3], b2, x[1]);
    const Vector even_b = minus(x[4], a2, x[2]);
    const Vector odd_b = minus(x[3], a2, x[1]);
    y[0] = minus(even_a, a2, minus(x[2], b2, x[0]));
    y[1] = plus(even_a, a, odd_a);
    y[2] = minus(even_a, a, odd_a);
    y[3] = plus(even_b, b, odd_b);
    y[4] = minus(even_b, b, odd_b);
    y[5] = minus(minus(x[5], b2, x[3]), a2, odd_a);
  }
};

// A'
struct ToResults {
  static constexpr int from = patch_side;
  static constexpr int to = tile_side;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = hn::Add(x[1], x[2]);
    const Vector odd_a = times(a, hn::Sub(x[1], x[2]));
    const Vector even_b = hn::Add(x[3], x[4]);
    const Vector odd_b = hn::Sub(x[3], x[4]);
    y[0] = hn::Add(hn::Add(x[0], even_a), even_b);
    y[1] = plus(odd_a, b, odd_b);
    y[2] = plus(times(a2, even_a), b2, even_b);
    y[3] = plus(plus(x[5], a2, odd_a), b * b2, odd_b);
  }
};

// A
struct FromGradients {
  static constexpr int from = tile_side;
  static constexpr int to = patch_side;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = plus(x[0], a2, x[2]);
    const Vector odd_a = plus(x[1], a2, x[3]);
    const Vector even_b = plus(x[0], b2, x[2]);
    const Vector odd_b = plus(x[1], b2, x[3]);
    y[0] = x[0];
    y[1] = plus(even_a, a, odd_a);
    y[2] = minus(even_a, a, odd_a);
    y[3] = plus(even_b, b, odd_b);
    y[4] = minus(even_b, b, odd_b);
    y[5] = x[3];
  }
};

// G
struct FromFilters {
  static constexpr int from = filter_side;
  static constexpr int to = patch_side;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = times(weight_a, plus(x[0], a2, x[2]));
    const Vector even_b = times(weight_b, plus(x[0], b2, x[2]));
    y[0] = times(weight_0, x[0]);
    y[1] = plus(even_a, weight_a * a, x[1]);
    y[2] = minus(even_a, weight_a * a, x[1]);
    y[3] = plus(even_b, weight_b * b, x[1]);
    y[4] = minus(even_b, weight_b * b, x[1]);
    y[5] = x[2];
  }
};

// G'
struct ToFilters {
  static constexpr int from = patch_side;
  static constexpr int to = filter_side;
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    const Vector even_a = times(weight_a, hn::Add(x[1], x[2]));
    const Vector even_b = times(weight_b, hn::Add(x[3], x[4]));
    y[0] = plus(hn::Add(even_a, even_b), weight_0, x[0]);
    y[1] = plus(times(weight_a * a, hn::Sub(x[1], x[2])), weight_b * b, hn::Sub(x[3], x[4]));
    y[2] = plus(plus(x[5], a2, even_a), b2, even_b);
  }
};

// A square of vectors in memory.
template <class T>
struct Square {
  T* first;
  int64_t row_stride;
  int64_t column_stride;
};

template <class T>
HWY_INLINE Square<T> packed(T* first, int side, int64_t stride) {
  return {first, side * stride, stride};
}

// Applies the matrix along both axes.
template <class Matrix>
HWY_INLINE void transform(Square<const float> source, Square<float> target) {
  Vector halfway[Matrix::to][Matrix::from];
  Vector x[Matrix::from];
  Vector y[Matrix::to];
  HWY_UNROLL(6)
  for (int column = 0; column < Matrix::from; ++column) {
    HWY_UNROLL(6)
    for (int row = 0; row < Matrix::from; ++row) {
      x[row] = hn::LoadU(Tag(), source.first + row * source.row_stride);
    }
    source.first += source.column_stride;
    Matrix::apply(x, y);
    HWY_UNROLL(6)
    for (int row = 0; row < Matrix::to; ++row) {
      halfway[row][column] = y[row];
    }
  }
  HWY_UNROLL(6)
  for (const auto& row : halfway) {
    Matrix::apply(row, y);
    HWY_UNROLL(6)
    for (int column = 0; column < Matrix::to; ++column) {
      hn::Store(y[column], Tag(), target.first + column * target.column_stride);
    }
    target.first += target.row_stride;
  }
}

// The same for `count` channels, rounded up to whole vectors.
template <class Matrix>
HWY_NOINLINE void transform_channels(int64_t count, Square<const float> source,
                                     Square<float> target) {
  for (int64_t i = 0; i < count; i += lanes, source.first += lanes, target.first += lanes) {
    transform<Matrix>(source, target);
  }
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
