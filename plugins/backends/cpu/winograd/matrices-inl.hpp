// The one-dimensional transforms of F(4, 3) and F(6, 3), which evaluate at 0, at pairs of points
// +p and -p, and at infinity:
//
//   results = A' ((G filter) * (B' inputs))
//
// For F(4, 3) the textbook's 1 and 2 spare a few multiplications, but with fused multiply-adds that
// gains nothing, and points on both sides of 1 lose less to rounding.
#if defined(CPU_WINOGRAD_MATRICES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CPU_WINOGRAD_MATRICES_INL
#undef CPU_WINOGRAD_MATRICES_INL
#else
#define CPU_WINOGRAD_MATRICES_INL
#endif

#include <array>

#include "plugins/backends/cpu/simd/vector-inl.hpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

template <int Tile>
struct Points {
  static constexpr int pairs = Tile / 2;
  static constexpr int count = patch_side(Tile);

  static constexpr float point(int pair) {
    return Tile == usual_tile ? std::array{0.625F, 1.5F, 0.0F}[pair]
                              : std::array{0.5F, 1.0F, 2.0F}[pair];
  }
  static constexpr float power(int pair, int exponent) {
    return exponent == 0 ? 1 : point(pair) * power(pair, exponent - 1);
  }
  // The coefficients of the product of z - p^2 over all pairs but `left_out`, the highest first.
  static constexpr std::array<float, pairs + 1> polynomial(int left_out) {
    std::array<float, pairs + 1> terms{1};
    for (int pair = 0; pair < pairs; ++pair) {
      for (int i = pairs; i > 0 && pair != left_out; --i) {
        terms[i] -= power(pair, 2) * terms[i - 1];
      }
    }
    return terms;
  }
  // One over the product of a point's distances from the others.
  static constexpr float weight(int pair) {
    float product = 2 * power(pair, 2);
    for (int other = 0; other < pairs; ++other) {
      product *= other != pair ? power(pair, 2) - power(other, 2) : 1;
    }
    return 1 / product;
  }
  static constexpr float weight_of_zero() { return 1 / polynomial(-1)[pairs]; }
};

// Calls body(i) for i from 0 to below Count, each as a constant.
template <int Count, class Body>
HWY_INLINE void for_each_constant(const Body& body) {
  if constexpr (Count > 0) {
    for_each_constant<Count - 1>(body);
    body(std::integral_constant<int, Count - 1>());
  }
}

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
template <int Tile>
struct FromInputs {
  using P = Points<Tile>;
  static constexpr int from = P::count;
  static constexpr int to = P::count;

  // Of every other value, down from `top`.
  template <int LeftOut>
  static HWY_INLINE Vector combined(const Vector* top) {
    Vector sum = *top;
    for_each_constant<P::pairs - (LeftOut >= 0 ? 1 : 0)>([&](auto i) HWY_ATTR {
      constexpr float term = P::polynomial(LeftOut)[i + 1];
      sum = plus(sum, term, top[-2 * (i + 1)]);
    });
    return sum;
  }
  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    y[0] = combined<-1>(x + Tile);
    for_each_constant<P::pairs>([&](auto pair) HWY_ATTR {
      constexpr float point = P::point(pair);
      const Vector even = combined<pair>(x + Tile);
      const Vector odd = combined<pair>(x + Tile - 1);
      y[2 * pair + 1] = plus(even, point, odd);
      y[2 * pair + 2] = minus(even, point, odd);
    });
    y[Tile + 1] = combined<-1>(x + Tile + 1);
  }
};

// A'
template <int Tile>
struct ToResults {
  using P = Points<Tile>;
  static constexpr int from = P::count;
  static constexpr int to = Tile;

  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    for_each_constant<P::pairs>([&](auto pair) HWY_ATTR {
      const Vector both[] = {hn::Add(x[2 * pair + 1], x[2 * pair + 2]),
                             hn::Sub(x[2 * pair + 1], x[2 * pair + 2])};
      for_each_constant<Tile>([&](auto i) HWY_ATTR {
        constexpr float power = P::power(decltype(pair)::value, i);
        if constexpr (decltype(pair)::value > 0) {
          y[i] = plus(y[i], power, both[i % 2]);
        } else if constexpr (i == 0 || i == Tile - 1) {
          y[i] = plus(x[i == 0 ? 0 : Tile + 1], power, both[i % 2]);
        } else {
          y[i] = times(power, both[i % 2]);
        }
      });
    });
  }
};

// A
template <int Tile>
struct FromGradients {
  using P = Points<Tile>;
  static constexpr int from = Tile;
  static constexpr int to = P::count;

  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    y[0] = x[0];
    for_each_constant<P::pairs>([&](auto pair) HWY_ATTR {
      constexpr float point = P::point(pair);
      Vector even = x[Tile - 2];
      Vector odd = x[Tile - 1];
      HWY_UNROLL(2)
      for (int i = Tile - 4; i >= 0; i -= 2) {
        even = plus(x[i], point * point, even);
        odd = plus(x[i + 1], point * point, odd);
      }
      y[2 * pair + 1] = plus(even, point, odd);
      y[2 * pair + 2] = minus(even, point, odd);
    });
    y[Tile + 1] = x[Tile - 1];
  }
};

// G
template <int Tile>
struct FromFilters {
  using P = Points<Tile>;
  static constexpr int from = filter_side;
  static constexpr int to = P::count;

  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    constexpr float weight_of_zero = P::weight_of_zero();
    y[0] = times(weight_of_zero, x[0]);
    for_each_constant<P::pairs>([&](auto pair) HWY_ATTR {
      constexpr float point = P::point(pair);
      constexpr float weight = P::weight(pair);
      const Vector even = times(weight, plus(x[0], point * point, x[2]));
      y[2 * pair + 1] = plus(even, weight * point, x[1]);
      y[2 * pair + 2] = minus(even, weight * point, x[1]);
    });
    y[Tile + 1] = x[2];
  }
};

// G'
template <int Tile>
struct ToFilters {
  using P = Points<Tile>;
  static constexpr int from = P::count;
  static constexpr int to = filter_side;

  static HWY_INLINE void apply(const Vector* x, Vector* y) {
    constexpr float weight_of_zero = P::weight_of_zero();
    y[0] = times(weight_of_zero, x[0]);
    y[1] = hn::Zero(Tag());
    y[2] = x[Tile + 1];
    for_each_constant<P::pairs>([&](auto pair) HWY_ATTR {
      constexpr float point = P::point(pair);
      constexpr float weight = P::weight(pair);
      const Vector even = hn::Add(x[2 * pair + 1], x[2 * pair + 2]);
      y[0] = plus(y[0], weight, even);
      y[1] = plus(y[1], weight * point, hn::Sub(x[2 * pair + 1], x[2 * pair + 2]));
      y[2] = plus(y[2], weight * point * point, even);
    });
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
  HWY_UNROLL(8)
  for (int column = 0; column < Matrix::from; ++column) {
    HWY_UNROLL(8)
    for (int row = 0; row < Matrix::from; ++row) {
      x[row] = hn::LoadU(Tag(), source.first + row * source.row_stride);
    }
    source.first += source.column_stride;
    Matrix::apply(x, y);
    HWY_UNROLL(8)
    for (int row = 0; row < Matrix::to; ++row) {
      halfway[row][column] = y[row];
    }
  }
  HWY_UNROLL(8)
  for (const auto& row : halfway) {
    Matrix::apply(row, y);
    HWY_UNROLL(8)
    for (int column = 0; column < Matrix::to; ++column) {
      hn::Store(y[column], Tag(), target.first + column * target.column_stride);
    }
    target.first += target.row_stride;
  }
}

// The same for `count` channels, rounded up to whole vectors.
template <class Matrix>
HWY_NOINLINE void transform_vectors(int64_t count, Square<const float> source,
                                    Square<float> target) {
  for (int64_t i = 0; i < count; i += lanes, source.first += lanes, target.first += lanes) {
    transform<Matrix>(source, target);
  }
}

template <template <int> class Matrix>
HWY_INLINE void transform_channels(int tile, int64_t count, Square<const float> source,
                                   Square<float> target) {
  if (tile == usual_tile) {
    transform_vectors<Matrix<usual_tile>>(count, source, target);
  } else {
    transform_vectors<Matrix<large_tile>>(count, source, target);
  }
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
